"""Turns a run's text into speech: on the route for that if there is one, or else locally."""

from collections.abc import AsyncGenerator
from importlib.util import find_spec
from typing import Any

from backstay.errors import BackstayError, Code
from backstay.shared.runtimes.model_names import LocalModel
from backstay.shared.runtimes.speech_settings import SYNTHESIS_ROUTE
from backstay.shared.runtimes.task import Task, used
from backstay.shared.screening import Findings, Screen
from speech_service.endpoints import Synthesis
from speech_service.means import Means
from speech_service.pcm import SPEAKING_RATE, seconds_of
from speech_service.sentences import take_sentences


class Synthesizer:
    """It takes `voice` and `speed` from the task's input."""

    def __init__(self, means: Means, task: Task) -> None:
        self._means = means
        self._run = run = task.run
        self._pool = means.stream_pool if task.started.attended else means.runtime.pool
        self._options: dict[str, Any] = {
            name: task.input[name] for name in ("voice", "speed") if name in task.input
        }
        self._voice = None if SYNTHESIS_ROUTE in run.release.routes else self._local_voice()
        self._rest = ""
        self._findings = Findings()
        self._steps = 0

    async def speak(self, text: str, *, last: bool = True) -> AsyncGenerator[bytes]:
        """PCM at the speaking rate, a sentence at a time. Unless `last`, an open one is kept."""
        text = self._rest + text + "\n" * last
        if self._voice is None:  # A secret may be longer than a sentence.
            screen = Screen.of(self._run.release, self._run.operation)
            text = screen.text("prompt", text, self._findings)
        sentences, self._rest = take_sentences(text)
        for sentence in sentences:
            self._steps += 1
            yield await self._say(f"sentence-{self._run.lease.epoch}-{self._steps}", sentence)

    async def _say(self, step_id: str, sentence: str) -> bytes:
        means, run = self._means, self._run
        if self._voice is None:
            found, self._findings = self._findings, Findings()
            return await Synthesis(means, run, step_id, sentence, self._options, found).result()
        folder, speed = await means.runtime.folder_of(self._voice), self._options.get("speed", 1)
        pcm: bytes = await self._pool.run(
            "speech_service.work:speak", folder, means.threads, sentence, speed
        )
        seconds = seconds_of(len(pcm), SPEAKING_RATE)
        usage = used(step_id, self._voice.label, characters=len(sentence), audio_seconds=seconds)
        await run.commit_authorized(lambda _: ([usage], None))
        return pcm

    def _local_voice(self) -> LocalModel:
        if not find_spec("piper"):
            message = (
                "Local voices need the extra `speech-voices`, whose Piper is GPL-3.0. "
                f"Install it, or add the route `{SYNTHESIS_ROUTE}`."
            )
            raise BackstayError(Code.MODEL_ROUTE_UNAVAILABLE, message)
        voices = dict(self._run.release.speech.voices)
        if voice := voices.get(self._options.get("voice", next(iter(voices)))):
            return voice
        raise BackstayError(Code.INVALID_INPUT, f"`voice` is none of {', '.join(voices)}.")
