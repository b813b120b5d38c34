"""Speaks sentences in order, a little ahead of their playing, and falls silent on demand."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable

from backstay.speech.v1.live_pb2 import (
    ConverseResponse,
    SpeechEnded,
    SpeechInterrupted,
    SpeechSentence,
)
from speech_service.pcm import SPEAKING_RATE, seconds_of, size_of
from speech_service.requests import Send

# An interruption wastes no more than this and a sentence.
_LEAD_SECONDS = 4
_PIECE_BYTES = size_of(1, SPEAKING_RATE)

Line = SpeechSentence | SpeechEnded


class Speaker:
    def __init__(
        self, synthesize: Callable[[str], AsyncIterator[bytes]], send: Send[ConverseResponse]
    ) -> None:
        self._synthesize = synthesize
        self._send = send
        self._lines: asyncio.Queue[Line | None] = asyncio.Queue()
        self._current: asyncio.Task[None] | None = None
        self._playing_until = 0.0  # If the client plays each piece as soon as it can.
        self._user_is_quiet = asyncio.Event()
        self._user_is_quiet.set()

    @property
    def is_audible(self) -> bool:
        return time.monotonic() < self._playing_until

    def say(self, line: Line | None) -> None:
        """None is the end, after which nothing may hush it."""
        self._lines.put_nowait(line)

    def give_way(self, user_is_speaking: bool) -> None:
        """No sentence begins while they are."""
        if user_is_speaking:
            self._user_is_quiet.clear()
        else:
            self._user_is_quiet.set()

    async def hush(self) -> None:
        """No audio of what was to be said follows `speech.interrupted`."""
        was_audible, self._playing_until = self.is_audible, 0
        while not self._lines.empty():
            self._lines.get_nowait()
        if self._current:
            self._current.cancel()
        if was_audible:
            await self._send(ConverseResponse(speech_interrupted=SpeechInterrupted()))

    async def speak(self) -> None:
        while (line := await self._lines.get()) is not None:
            current = self._current = asyncio.create_task(self._deliver(line))
            try:
                await asyncio.wait([current])
            finally:
                current.cancel()
            if not current.cancelled():
                current.result()

    async def _deliver(self, line: Line) -> None:
        if isinstance(line, SpeechEnded):
            await self._send(ConverseResponse(speech_ended=line))
            return
        await asyncio.sleep(self._playing_until - time.monotonic() - _LEAD_SECONDS)
        pcm = b"".join([piece async for piece in self._synthesize(line.text)])
        await self._user_is_quiet.wait()
        begins = max(self._playing_until, time.monotonic())
        self._playing_until = begins + seconds_of(len(pcm), SPEAKING_RATE)
        await self._send(ConverseResponse(speech_sentence=line))
        for start in range(0, len(pcm), _PIECE_BYTES):
            await self._send(ConverseResponse(audio=pcm[start : start + _PIECE_BYTES]))
