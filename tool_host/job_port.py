"""`ToolContext.jobs`: a module's way to have its own operations run later, for the run's actor."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any

import msgspec
from pydantic_core import to_jsonable_python

from backstay.agent.v1.runs_pb2 import Run, RunStatus
from backstay.enum_words import enum_words
from backstay.errors import BackstayError
from backstay.internal.store.v1.store_pb2 import ReadRunRequest
from backstay.internal.store.v1.store_pb2_grpc import StoreServiceStub
from backstay.sdk import Job, ToolError
from backstay.shared.children import Order, Parent
from backstay.shared.ids import checked_id, new_id, not_found
from backstay.shared.jobs import Jobs
from backstay.shared.rpc.channel import Peer
from backstay.shared.store.forgetting import Forgetting
from backstay.shared.tasks import patiently
from tool_host.containment import on_loop


@dataclass(frozen=True, slots=True)
class JobPort:
    """Each method gives an awaitable in an `async def` tool or hook, and blocks in a `def` one."""

    _jobs: Jobs
    _store: Peer
    _run: Parent
    _module: str
    _call_key: str  # The same on every attempt at the call.
    # Where a blocking caller's requests are made. None for an async one.
    _loop: asyncio.AbstractEventLoop | None

    def submit(
        self,
        operation: str,
        input: Any,  # noqa: A002
        *,
        delay_seconds: float = 0,
        idempotency_key: str | None = None,
    ) -> Any:
        key = operation if "." in operation else f"{self._module}.{operation}"
        if key.partition(".")[0] != self._module or key not in self._run.release.operations:
            raise ToolError(f"The module {self._module} has no operation {key}.")
        input_json = msgspec.json.encode(to_jsonable_python(input), order="sorted")
        return self._answer(self._submit(key, input_json, delay_seconds, idempotency_key))

    def get(self, run_id: str) -> Any:
        return self._answer(self._get(run_id))

    async def _submit(
        self, operation_key: str, input_json: bytes, delay_seconds: float, key: str | None
    ) -> Job:
        digest = sha256(f"{operation_key}\n".encode() + input_json).digest()
        live = await patiently(partial(Forgetting(self._store).read_session, self._run.session_id))
        run = await self._jobs.submit(
            self._run,
            Order(operation_key, input_json, [each.use for each in live.sources]),
            run_id=new_id(),
            key=f"{self._module}\t{key}" if key else f"{self._call_key}\t{digest.hex()}",
            delay_seconds=delay_seconds,
            request_digest=digest,
        )
        return _described(run)

    async def _get(self, run_id: str) -> Job:
        """Without the output, which may be more sensitive than the run that asks."""
        request = ReadRunRequest(run_id=checked_id(run_id, "run"), with_result=True)
        read = StoreServiceStub(self._store.channel).ReadRun
        found = await patiently(partial(self._store.call, read, request, repeatable=True))
        module = found.run.operation_key.partition(".")[0]
        if (found.actor_id, module) != (self._run.actor_id, self._module):
            raise not_found("run")
        return _described(found.run, found.result.error.code)

    def _answer(self, work: Awaitable[Job]) -> Any:
        async def answer() -> Job:
            try:
                return await work
            except BackstayError as refusal:
                raise ToolError(refusal.message) from None

        return on_loop(self._loop, answer())


def _described(run: Run, error_code: str = "") -> Job:
    status = enum_words(RunStatus.DESCRIPTOR)[run.status]
    return Job(run.run_id, run.operation_key, status, error_code or None)
