"""Hears a stream of audio as it comes."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import Self

from msgspec.structs import replace

from backstay.agent.v1.events_pb2 import OutputDelta
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.runtimes.task import Task
from backstay.speech.v1.speech_pb2 import AsrFinal, AsrPartial
from speech_service.means import Means
from speech_service.pcm import HEARING_RATE, seconds_of, size_of
from speech_service.recognizer import Recognizer
from speech_service.segmenting import Detector, Segmenter, Utterance, silero
from speech_service.transcripts import LONGEST_UTTERANCE_SECONDS, Hints, gap

_PAUSE_SECONDS = 0.6
_PARTIAL_BYTES = size_of(0.7)  # Of new speech, between two partials.
_WAITING_UTTERANCES = 4


class Listener:
    """One task feeds it, and another reads `heard`.

    It takes `sampleRate`, `language`, `vocabulary` and `partials` from the task's input.
    """

    @classmethod
    async def open(cls, means: Means, task: Task, *, logs_text: bool = True) -> Self:
        return await asyncio.to_thread(
            lambda: cls(Recognizer(means, task), task, silero(), logs_text)
        )

    def __init__(
        self, recognizer: Recognizer, task: Task, detector: Detector, logs_text: bool
    ) -> None:
        from speech_service.containers import Resampler  # FFmpeg is loaded on first use.

        self.sample_rate: int = task.input.get("sampleRate", HEARING_RATE)
        self.text = ""  # Of all finals so far.
        self.speaking = False
        self._run = task.run
        self._logs_text = logs_text
        self._recognizer = recognizer
        self._hints = Hints.of(task.input)
        self._wants_partials = task.input.get("partials", recognizer.is_local)
        self._resampler = Resampler(self.sample_rate)
        self._segmenter = Segmenter(detector, _PAUSE_SECONDS, LONGEST_UTTERANCE_SECONDS)
        self._size = 0
        self._since_partial = 0
        self._ended: deque[Utterance] = deque()
        self._under_way: Utterance | None = None  # Only the newest is worth a partial.
        self._finished = False
        self._changed = asyncio.Condition()

    @property
    def seconds(self) -> float:
        return round(seconds_of(self._size, self.sample_rate), 3)

    async def feed(self, pcm: bytes) -> None:
        """It waits while recognition is behind, and so the sender does too."""
        self._size += len(pcm)
        if self.seconds > (most := self._run.release.speech.max_audio_seconds):
            message = f"The audio is longer than the limit of {most:g} seconds."
            raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
        await self._offer(*await asyncio.to_thread(self._cut, pcm))

    async def finish(self) -> None:
        await self._offer(self._segmenter.finish(), None, finished=True)

    async def heard(self) -> AsyncIterator[AsrPartial | AsrFinal]:
        """A final is in the run's log, as `output.delta`, before anyone has it."""
        shown = ""
        while following := await self._next():
            utterance, is_final = following
            segment_id = f"segment-{utterance.number}"
            hints = replace(self._hints, hurry=not is_final)
            heard = await self._recognizer.hear(utterance, hints)
            if not is_final:
                if heard.text not in ("", shown):
                    yield AsrPartial(segment_id=segment_id, text=(shown := heard.text))
            elif heard.text or shown:
                await self._keep(heard.text)
                shown = ""
                yield AsrFinal(
                    segment_id=segment_id,
                    text=heard.text,
                    start=round(utterance.start, 3),
                    end=round(utterance.end, 3),
                    confidence=heard.confidence,
                )

    def _cut(self, pcm: bytes) -> tuple[list[Utterance], Utterance | None]:
        pcm = self._resampler.feed(pcm)
        ended = self._segmenter.feed(pcm)
        self.speaking = self._segmenter.speaking
        self._since_partial = self._since_partial + len(pcm) if self.speaking else 0
        if self._wants_partials and self._since_partial >= _PARTIAL_BYTES:
            self._since_partial = 0
            return ended, self._segmenter.so_far()
        return ended, None

    async def _offer(
        self, ended: list[Utterance], under_way: Utterance | None, *, finished: bool = False
    ) -> None:
        async with self._changed:
            self._ended += ended
            if ended or under_way:
                self._under_way = under_way
            self._finished = finished
            self._changed.notify_all()
            await self._changed.wait_for(lambda: len(self._ended) < _WAITING_UTTERANCES)

    async def _next(self) -> tuple[Utterance, bool] | None:
        async with self._changed:
            await self._changed.wait_for(lambda: self._ended or self._under_way or self._finished)
            self._changed.notify_all()
            if self._ended:
                return self._ended.popleft(), True
            under_way, self._under_way = self._under_way, None
            return (under_way, False) if under_way else None

    async def _keep(self, text: str) -> None:
        if not text:
            return
        delta = OutputDelta(step_id="transcript", text=gap(self.text, text) + text)
        events = [Event(output_delta=delta)] if self._logs_text else []
        await self._run.commit_authorized(lambda _: (events, None))
        self.text += delta.text
