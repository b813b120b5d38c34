"""Small pieces of concurrency that every service needs."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from backstay.errors import BackstayError, Code
from backstay.shared.logs import log

T = TypeVar("T")
ResultT = TypeVar("ResultT")

_running: set[asyncio.Task[Any]] = set()


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that outlives its caller. The loop alone would let it be collected."""
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_running.discard)
    return task


@asynccontextmanager
async def repeating(step: Callable[[], Awaitable[None]], pause: float = 0) -> AsyncIterator[None]:
    """Run `step` again and again in the background, whatever it raises."""

    async def repeat() -> None:
        while True:
            try:
                await step()
            except Exception as error:
                if not is_outage(error):
                    log.exception("background work failed", extra={"work": step.__qualname__})
                await asyncio.sleep(0.1)
            if pause:
                await asyncio.sleep(pause)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def together(*works: Coroutine[Any, Any, None]) -> None:
    """The first failure cancels the others, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for work in works:
                group.create_task(work)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def is_outage(error: BaseException) -> bool:
    return isinstance(error, BackstayError) and error.code == Code.RUNTIME_UNAVAILABLE


def backoff(first: float, longest: float) -> Iterator[float]:
    """Pauses that double, with jitter so that those who failed together do not retry together."""
    pause = first
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(pause * 2, longest)


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Wait out an outage: for work that has been accepted, and must not fail because of one."""
    pauses = backoff(0.05, 0.5)
    while True:
        try:
            return await call()
        except BackstayError as error:
            if not is_outage(error):
                raise
        await asyncio.sleep(next(pauses))


class Batcher(Generic[T, ResultT]):
    """Runs one batch at a time, of whatever was submitted during the one before.

    An item is only ever served by a batch that began after it was submitted.
    """

    def __init__(self, serve: Callable[[list[T]], Awaitable[list[ResultT]]]) -> None:
        self._serve = serve
        self._waiting: list[tuple[T, asyncio.Future[ResultT]]] = []
        self.busy = False

    def submit(self, item: T) -> asyncio.Future[ResultT]:
        result: asyncio.Future[ResultT] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, result))
        if not self.busy:
            self.busy = True
            spawn(self._drain())
        return result

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            try:
                results = await self._serve([item for item, _ in batch])
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
        self.busy = False
