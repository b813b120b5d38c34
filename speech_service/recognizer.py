"""Turns a run's utterances into text: on the route for that if there is one, or else locally."""

from backstay.shared.runtimes.speech_settings import TRANSCRIPTION_ROUTE
from backstay.shared.runtimes.task import Task, used
from speech_service.endpoints import Transcription
from speech_service.means import Means
from speech_service.segmenting import Utterance
from speech_service.transcripts import Heard, Hints


class Recognizer:
    def __init__(self, means: Means, task: Task) -> None:
        self._means = means
        self._run = task.run
        settings, attended = task.run.release.speech, task.started.attended
        self._model = settings.realtime_model if attended else settings.model
        self._pool = means.stream_pool if attended else means.runtime.pool
        self._partials = 0
        self.is_local = TRANSCRIPTION_ROUTE not in task.run.release.routes

    async def hear(self, utterance: Utterance, hints: Hints) -> Heard:
        """Its times are those of the whole audio. What it used goes with the run's next commit."""
        step_id = f"segment-{utterance.number}"
        if hints.hurry:
            self._partials += 1
            step_id = f"partial-{self._partials}"
        heard: Heard
        if self.is_local:
            folder, threads = await self._means.runtime.folder_of(self._model), self._means.threads
            heard = await self._pool.run(
                "speech_service.work:hear", folder, threads, utterance.pcm, hints
            )
            if not hints.hurry:
                usage = used(step_id, self._model.label, audio_seconds=utterance.seconds)
                self._run.log.add(usage, hurry=False)
        else:
            step = Transcription(self._means, self._run, step_id, utterance.pcm, hints)
            heard = await step.result()
        return heard.later_by(utterance.start)
