"""The serving end of a stream that carries many calls, and answers each as soon as it is ready."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable
from typing import TypeVar

from google.protobuf.message import Message

from backstay.shared.limits import MIB

T = TypeVar("T")
MessageT = TypeVar("MessageT", bound=Message)


async def answers_to(
    requests: AsyncIterable[tuple[Iterable[tuple[int, T]], Iterable[int]]],
    answer: Callable[[T], Awaitable[MessageT]],
) -> AsyncGenerator[list[MessageT]]:
    """A request holds new calls with their ids, and the ids of those that nobody waits for now.

    `answer` must not raise. It is cancelled when its call is dropped or the stream ends.
    """
    answering: dict[int, asyncio.Task[None]] = {}
    answers: deque[MessageT] = deque()
    ready = asyncio.Event()

    async def serve(call_id: int, call: T) -> None:
        answers.append(await answer(call))
        answering.pop(call_id, None)
        ready.set()

    async def receive() -> None:
        async for calls, dropped in requests:
            for call_id, call in calls:
                answering[call_id] = asyncio.create_task(serve(call_id, call))
            for call_id in dropped:
                if task := answering.pop(call_id, None):
                    task.cancel()

    receiver = asyncio.create_task(receive())
    receiver.add_done_callback(lambda _: ready.set())
    try:
        while not receiver.done():
            await ready.wait()
            ready.clear()
            while answers:
                yield one_message_of(answers)
        receiver.result()
    finally:
        for task in (receiver, *answering.values()):
            task.cancel()


def one_message_of(waiting: deque[MessageT]) -> list[MessageT]:
    """Takes from the front, up to the item that passes a mebibyte."""
    taken, size = [], 0
    while waiting and size < MIB:
        size += waiting[0].ByteSize()
        taken.append(waiting.popleft())
    return taken
