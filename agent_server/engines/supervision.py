"""Ends an engine's turn at the first failure of anything done for it, or when nothing happens."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from backstay.errors import BackstayError, Code

T = TypeVar("T")


class Supervision:
    def __init__(self, engine: str, stall_seconds: float) -> None:
        self._engine = engine
        self._stall_seconds = stall_seconds
        self._tasks: set[asyncio.Task[Any]] = set()
        self._owed: set[asyncio.Task[Any]] = set()
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._alive_at = time.monotonic()

    def note_life(self) -> None:
        self._alive_at = time.monotonic()

    def start(self, work: Coroutine[Any, Any, T], *, owed: bool = True) -> asyncio.Task[T]:
        """An engine that is owed something may be silent."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        if owed:
            self._owed.add(task)
        task.add_done_callback(self._note_end)
        return task

    async def watch(self, work: Coroutine[Any, Any, T]) -> T:
        """Raises what the first failure of any task was."""
        self.note_life()
        task = self.start(work, owed=False)
        while not (task.done() or self._failure.done()):
            if self._owed:
                self.note_life()
            left = self._alive_at + self._stall_seconds - time.monotonic()
            if left <= 0:
                silent = f"did nothing for {self._stall_seconds:g} seconds"
                raise BackstayError(Code.ENGINE_STALLED, f"The engine {self._engine} {silent}.")
            awaited: list[asyncio.Future[Any]] = [task, self._failure]
            await asyncio.wait(awaited, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        if self._failure.done():
            raise self._failure.result()
        return task.result()

    async def settle(self) -> None:
        """Lets what is owed finish, and stops the rest."""
        while self._owed:
            await self.watch(asyncio.wait(set(self._owed)))
        await self.stop()
        if self._failure.done():
            raise self._failure.result()

    def fail(self, failure: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(failure)

    async def stop(self) -> None:
        """Once this returns, nothing more is added to the run's log."""
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def _note_end(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._owed.discard(task)
        self.note_life()
        if not task.cancelled() and (failure := task.exception()):
            self.fail(failure)
