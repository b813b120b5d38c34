"""An engine's process in its sandbox, and the lines of JSON that it speaks."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from agent_server.engines.adapters.contract import Adapter, CurrentListener
from backstay.errors import BackstayError, Code
from backstay.shared import metrics
from backstay.shared.logs import log
from backstay.shared.sandbox import Sandboxed
from backstay.shared.tasks import spawn

_COMPLAINT_BYTES = 2000
_EXIT_SECONDS = 2

Starter = Callable[[], Awaitable[Sandboxed]]


class ProcessAdapter(Adapter):
    def __init__(self, engine: str, start: Starter, listener: CurrentListener) -> None:
        self._engine = engine
        self._start = start
        self._listener = listener
        self._process: Sandboxed | None = None
        self._complaint = b""
        self._broken_by: BackstayError | None = None

    @property
    def is_alive(self) -> bool:
        is_running = self._process is not None and self._process.returncode is None
        return is_running and not self._broken_by

    async def open(self) -> None:
        try:
            await self._launch()
            await self._greet()
        except BackstayError as failure:
            # It has been given no prompt yet, and no secret that outlives it.
            said = self._complaint.decode(errors="replace")
            log.warning("an engine did not start", extra={"engine": self._engine, "stderr": said})
            message = f"{failure.message} It had not started. The agent server's log says more."
            raise BackstayError(Code.ENGINE_START_FAILED, message) from None

    async def _greet(self) -> None:
        pass

    async def close(self) -> None:
        if self._process:
            await self._process.stop()

    async def send(self, message: dict[str, Any]) -> None:
        await self._write(msgspec.json.encode(message) + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        """None once nothing more will come."""
        assert self._process
        try:
            while line := await self._process.stdout.readline():
                with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    frame = msgspec.json.decode(line, type=dict[str, Any])
                    if listener := self._listener():
                        listener.note_life()
                    return frame
                self._skip()
        except ValueError:
            self._broken_by = self._fault(Code.ENGINE_PROTOCOL_ERROR, "sent too long a line")
        except RuntimeError:  # `close` is reading.
            pass
        return None

    async def _launch(self) -> Sandboxed:
        try:
            process = self._process = await self._start()
        except FileNotFoundError as error:
            raise self._fault(Code.ENGINE_START_FAILED, f"cannot be run ({error})") from None
        metrics.ENGINE_STARTS.labels(self._engine).inc()
        spawn(self._keep_complaint(process))
        return process

    async def _keep_complaint(self, process: Sandboxed) -> None:
        with suppress(RuntimeError):
            while said := await process.stderr.read(65536):
                self._complaint = (self._complaint + said)[-_COMPLAINT_BYTES:]

    async def _write(self, data: bytes) -> None:
        assert self._process
        with suppress(ConnectionError, RuntimeError):  # Its reader finds that it has ended.
            self._process.stdin.write(data)
            await self._process.stdin.drain()

    async def _ending(self) -> BackstayError:
        """Why it has stopped speaking."""
        assert self._process
        if self._broken_by:
            return self._broken_by
        try:
            status = await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        except TimeoutError:
            return self._fault(Code.ENGINE_PROTOCOL_ERROR, "closed its output")
        how = "ran out of memory" if self._process.out_of_memory else f"exited with status {status}"
        return self._fault(Code.ENGINE_EXITED, how)

    def _skip(self) -> None:
        metrics.ENGINE_UNKNOWN_FRAMES.labels(self._engine).inc()

    def _fault(self, code: Code, predicate: str) -> BackstayError:
        return BackstayError(code, f"The engine {self._engine} {predicate}.")
