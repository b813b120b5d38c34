"""`ToolContext.memory`: a module's way to write memories, as itself and for the run's actor."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from backstay.internal.memory.v1.askers_pb2 import Asker
from backstay.internal.memory.v1.run_memories_pb2 import RejectCandidateRequest, SaveMemoryRequest
from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.memory.v1 import memories_pb2 as kinds
from backstay.sdk import ObjectRef, ToolError
from backstay.sdk.memory import checked_case_id
from backstay.shared.built_in.link import Link
from backstay.shared.built_in.memory_calls import reject, save
from tool_host.containment import on_loop
from tool_host.execution import as_utf8


@dataclass(frozen=True, slots=True)
class MemoryPort:
    """Each method gives an awaitable in an `async def` tool or hook, and blocks in a `def` one."""

    _link: Link
    _module: str
    _by_hook: bool
    # Where a blocking caller's requests are made. None for an async one.
    _loop: asyncio.AbstractEventLoop | None

    def for_case(self, case_id: str) -> "MemoryPort":
        """For a hook, which has not returned the run's case id yet."""
        if not self._by_hook and case_id != self._link.asker.case_id:
            raise ToolError("A tool can write only to the case of its run.")
        asker = Asker()
        asker.CopyFrom(self._link.asker)
        asker.case_id = checked_case_id(case_id)
        return replace(self, _link=replace(self._link, asker=asker))

    def save_preference(self, text: str, *, ttl_seconds: float | None = None) -> Any:
        return self._save(kinds.MEMORY_KIND_USER_PREFERENCE, text, (), ttl_seconds)

    def save_working_context(self, text: str, *, ttl_seconds: float | None = None) -> Any:
        return self._save(kinds.MEMORY_KIND_WORKING_CONTEXT, text, (), ttl_seconds)

    def propose(
        self, text: str, objects: Sequence[ObjectRef], *, ttl_seconds: float | None = None
    ) -> Any:
        return self._save(kinds.MEMORY_KIND_CASE_CANDIDATE, text, objects, ttl_seconds)

    def refer(self, text: str, to: ObjectRef, *, ttl_seconds: float | None = None) -> Any:
        return self._save(kinds.MEMORY_KIND_VERIFIED_FACT, text, [to], ttl_seconds)

    def reject(self, memory_id: str) -> Any:
        request = RejectCandidateRequest(module=self._module, memory_id=memory_id)
        return on_loop(self._loop, reject(self._link, request))

    def _save(
        self,
        kind: kinds.MemoryKind.ValueType,
        text: str,
        objects: Sequence[ObjectRef],
        ttl_seconds: float | None,
    ) -> Any:
        request = SaveMemoryRequest(
            module=self._module,
            by_hook=self._by_hook,
            kind=kind,
            text=as_utf8(text).decode(),
            ttl_seconds=ttl_seconds,
            objects=[
                SourceRef(
                    kind=f"{self._module}.{each.kind}", id=each.id, version=each.version or ""
                )
                for each in objects
            ],
        )

        async def saved_id() -> str:
            return (await save(self._link, request)).use.source.id

        return on_loop(self._loop, saved_id())
