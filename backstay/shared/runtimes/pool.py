"""Worker processes for models and parsers, so that a crash or a bomb fails only its own call.

They start on first use and end when they have been idle for a while, so an idle service is small.
A function is named as `module:function`, which spares the service its imports.
"""

import asyncio
import pickle
import socket
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from backstay.errors import BackstayError, Code
from backstay.shared.isolated import start_isolated
from backstay.shared.logs import log
from backstay.shared.runtimes import worker
from backstay.shared.tasks import spawn

_IDLE_SECONDS = 300
# A call that nobody waits for any more may use this to finish, which saves loading a model again.
_GRACE_SECONDS = 2


class WorkerLost(BackstayError):
    """It crashed, or ran out of memory or time. The input is the likely cause."""


@dataclass(eq=False)
class _Worker:
    process: asyncio.subprocess.Process
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    retirement: asyncio.TimerHandle | None = None
    _size: int | None = None  # Of the frame under way, so that a read may be cancelled.

    async def read(self) -> tuple[int, Any]:
        if self._size is None:
            self._size = int.from_bytes(await self.reader.readexactly(worker.HEADER_BYTES))
        data, self._size = await self.reader.readexactly(self._size), None
        kind, value = pickle.loads(data)
        return kind, value


class Pool:
    def __init__(self, size: int, worker_bytes: int) -> None:
        self.size = size
        self._worker_bytes = worker_bytes
        self._turns = asyncio.Semaphore(size)
        self._all: set[_Worker] = set()
        self._idle: list[_Worker] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Pool"]:
        try:
            yield self
        finally:
            workers = list(self._all)
            for each in workers:
                self._end(each)
            await asyncio.gather(*(each.process.wait() for each in workers))

    async def run(self, function: str, *arguments: Any, seconds: float = 300) -> Any:
        """What it returns. Its BackstayError is raised here. Waiting for a worker is not timed."""
        (result,) = [value async for _, value in self._call(function, arguments, seconds)]
        return result

    async def stream(
        self, function: str, *arguments: Any, seconds: float = 300
    ) -> AsyncGenerator[Any]:
        """What a generator yields, each within `seconds`. Close it if you stop early."""
        async with aclosing(self._call(function, arguments, seconds)) as frames:
            async for kind, value in frames:
                if kind == worker.ITEM:
                    yield value

    async def _call(
        self, function: str, arguments: tuple[Any, ...], seconds: float
    ) -> AsyncGenerator[tuple[int, Any]]:
        request = worker.frame((function, arguments))
        await self._turns.acquire()
        try:
            taken = await self._take()
        except BaseException:
            self._turns.release()
            raise
        kind = worker.ITEM
        try:
            taken.writer.write(request)
            while kind == worker.ITEM:
                async with asyncio.timeout(seconds):
                    kind, value = await taken.read()
                yield kind, _opened(function, kind, value)
        except TimeoutError:
            self._end(taken)
            message = f"One part of the work took over {seconds:g} seconds. Split the input."
            raise WorkerLost(Code.PAYLOAD_TOO_LARGE, message) from None
        except (EOFError, ConnectionError):
            self._end(taken)
            raise WorkerLost(
                Code.WORKER_CRASHED,
                "The process that worked on the input stopped: the input is broken, "
                f"or takes over {self._worker_bytes:,} bytes of memory.",
            ) from None
        finally:
            if kind == worker.ITEM and taken in self._all:
                spawn(self._let_finish(taken))
            else:
                self._give_back(taken)

    async def _let_finish(self, taken: _Worker) -> None:
        try:
            async with asyncio.timeout(_GRACE_SECONDS):
                while (await taken.read())[0] == worker.ITEM:
                    pass
        except Exception:
            self._end(taken)
        self._give_back(taken)

    async def _take(self) -> _Worker:
        """The one used last, which has its model loaded, so that the others may retire."""
        while self._idle:
            taken = self._idle.pop()
            if taken.retirement:
                taken.retirement.cancel()
            if taken.process.returncode is None and not taken.reader.at_eof():
                return taken
            self._end(taken)
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_unix_connection(sock=ours)
            try:
                process = await start_isolated(
                    worker.__name__,
                    theirs.fileno(),
                    self._worker_bytes,
                    pass_fds=[theirs.fileno()],
                    stdout=asyncio.subprocess.DEVNULL,
                )
            except BaseException:
                writer.close()
                raise
        self._all.add(started := _Worker(process, reader, writer))
        return started

    def _give_back(self, taken: _Worker) -> None:
        if taken in self._all:
            self._idle.append(taken)
            loop = asyncio.get_running_loop()
            taken.retirement = loop.call_later(_IDLE_SECONDS, self._end, taken)
        self._turns.release()

    def _end(self, ended: _Worker) -> None:
        self._all.discard(ended)
        if ended in self._idle:
            self._idle.remove(ended)
        ended.writer.close()
        with suppress(ProcessLookupError):
            ended.process.kill()


def _opened(function: str, kind: int, value: Any) -> Any:
    if kind == worker.REFUSAL:
        code, message, retryable = value
        raise BackstayError(code, message, retryable=retryable)
    if kind == worker.BUG:
        failure, where = value
        log.error("a worker failed", extra={"work": function, "failure": failure, "where": where})
        raise BackstayError(Code.INTERNAL, "Backstay failed. Its log says where.")
    return value
