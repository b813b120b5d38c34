"""SpeechService."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar

from backstay.errors import BackstayError, Code
from backstay.shared.guard import Actor
from backstay.shared.limits import MAX_SPOKEN_CHARACTERS
from backstay.shared.runtimes.speech_settings import DICTATION, REALTIME, SYNTHESIS
from backstay.shared.runtimes.task import Task
from backstay.shared.tasks import together
from backstay.speech.v1 import speech_pb2 as messages
from speech_service.dictation.session import dictate
from speech_service.listener import Listener
from speech_service.means import Means
from speech_service.pcm import SPEAKING_RATE, seconds_of, size_of
from speech_service.requests import Requests, Send, as_response, started
from speech_service.synthesizer import Synthesizer

T = TypeVar("T")

_PIECE_BYTES = size_of(1, SPEAKING_RATE)


class SpeechServicer:
    def __init__(self, means: Means) -> None:
        self._means = means

    def transcribe(
        self, requests: AsyncIterator[Any], caller: Actor
    ) -> AsyncGenerator[messages.TranscribeResponse]:
        return self._attend(requests, caller, REALTIME, _transcribe)

    def dictate(
        self, requests: AsyncIterator[Any], caller: Actor
    ) -> AsyncGenerator[messages.DictateResponse]:
        return self._attend(requests, caller, DICTATION, dictate)

    def synthesize(
        self, requests: AsyncIterator[Any], caller: Actor
    ) -> AsyncGenerator[messages.SynthesizeResponse]:
        return self._attend(requests, caller, SYNTHESIS, _synthesize, text="")

    async def _attend(
        self,
        stream: AsyncIterator[Any],
        caller: Actor,
        key: str,
        work: Callable[[Means, Requests, Task, Send[T]], Awaitable[None]],
        **fixed: Any,
    ) -> AsyncGenerator[T]:
        requests = Requests(stream)
        given = await requests.start() | fixed
        run = self._means.runtime.attend(caller, key, given, partial(work, self._means, requests))
        async with aclosing(run):
            async for response in run:
                yield response


async def _transcribe(
    means: Means, requests: Requests, task: Task, send: Send[messages.TranscribeResponse]
) -> None:
    respond = partial(as_response, messages.TranscribeResponse)
    listener = await Listener.open(means, task)
    await send(respond(started(task, listener.sample_rate)))

    async def take() -> None:
        async for request in requests.until_finished():
            await listener.feed(request.audio)
        await listener.finish()

    async def tell() -> None:
        async for heard in listener.heard():
            await send(respond(heard))

    await together(take(), tell())
    await task.complete({"text": listener.text, "seconds": listener.seconds})
    await send(respond(messages.TranscriptionCompleted(text=listener.text)))


async def _synthesize(
    means: Means, requests: Requests, task: Task, send: Send[messages.SynthesizeResponse]
) -> None:
    respond = partial(as_response, messages.SynthesizeResponse)
    synthesizer, characters, size = Synthesizer(means, task), 0, 0
    await send(respond(started(task, SPEAKING_RATE)))

    async def say(text: str, *, last: bool) -> None:
        nonlocal size
        async for pcm in synthesizer.speak(text, last=last):
            size += len(pcm)
            for start in range(0, len(pcm), _PIECE_BYTES):
                await send(messages.SynthesizeResponse(audio=pcm[start : start + _PIECE_BYTES]))

    async for request in requests.until_finished():
        if (characters := characters + len(request.text.text)) > MAX_SPOKEN_CHARACTERS:
            message = f"The text is over {MAX_SPOKEN_CHARACTERS:,} characters."
            raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
        await say(request.text.text, last=False)
    await say("", last=True)
    seconds = round(seconds_of(size, SPEAKING_RATE), 3)
    await task.complete({"seconds": seconds})
    await send(respond(messages.SynthesisCompleted(seconds=seconds)))
