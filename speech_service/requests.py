"""The messages of a stream, each of which has a `oneof kind`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import grpc
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from backstay.errors import BackstayError, Code
from backstay.shared.limits import MAX_STREAM_IDLE_SECONDS
from backstay.shared.runtimes.task import Task
from backstay.speech.v1.speech_pb2 import StreamStarted

T = TypeVar("T")
Response = TypeVar("Response", bound=Message)
Send = Callable[[T], Awaitable[None]]

# A cancelled call looks like one whose requests have ended. By then its run is cancelled too.
_CANCEL_SECONDS = 2


class Requests:
    def __init__(self, stream: AsyncIterator[Any]) -> None:
        self._stream = stream
        self._was_idle = False

    async def start(self) -> dict[str, Any]:
        """The first, as an operation's input."""
        first = await self.next()
        if first is None or not first.HasField("start"):
            raise BackstayError(Code.INVALID_INPUT, "The first message must be `start`.")
        return MessageToDict(first.start)

    async def until_finished(self) -> AsyncIterator[Any]:
        """A caller who has been silent for too long has finished."""
        while request := await self.next():
            if request.HasField("finish"):
                return
            if request.WhichOneof("kind") in (None, "start"):
                raise BackstayError(Code.INVALID_INPUT, "A message is empty, or a second `start`.")
            yield request
        if not self._was_idle:
            await asyncio.sleep(_CANCEL_SECONDS)
            raise BackstayError(Code.INVALID_INPUT, "The requests ended without `finish`.")

    async def next(self) -> Any:
        """None when there will be no more."""
        try:
            async with asyncio.timeout(MAX_STREAM_IDLE_SECONDS):
                return await anext(self._stream, None)
        except TimeoutError:
            self._was_idle = True
        except grpc.aio.BaseError:  # The call has ended.
            pass
        return None


def started(task: Task, sample_rate: int) -> StreamStarted:
    return StreamStarted(run_id=task.run.lease.run_id, sample_rate=sample_rate)


def as_response(response: type[Response], payload: Message) -> Response:
    fields = response.DESCRIPTOR.fields
    (kind,) = (field.name for field in fields if field.message_type is payload.DESCRIPTOR)
    return response(**{kind: payload})
