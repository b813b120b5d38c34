"""How memories go. The tombstone comes first, so the outbox finishes whatever a crash leaves."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from backstay.agent.v1.sources_pb2 import (
    INVALIDATION_REASON_DELETED,
    INVALIDATION_REASON_EXPIRED,
    INVALIDATION_REASON_SUPERSEDED,
    Invalidation,
)
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.shared.ids import is_id
from backstay.shared.sources import ACTOR, MEMORY
from backstay.shared.store.forgetting import Forgetting
from memory_service.memories.records import PENDING, Memory, Ref
from memory_service.memories.rows import Rows


class Eraser:
    def __init__(self, rows: Rows, forgetting: Forgetting) -> None:
        self._rows = rows
        self._forgetting = forgetting

    async def delete(self, tenant: str, memory_id: str, action: Action) -> None:
        source = SourceRef(kind=MEMORY, id=memory_id)
        await self._forgetting.invalidate(tenant, [source], action=action)
        await self._rows.remove([memory_id])

    async def discard(self, memories: Sequence[Memory], caused_by: str = "") -> None:
        """Those that have expired, or lost a source."""
        groups = defaultdict(list)
        for memory in memories:
            if not memory.restates_its_session:
                why = INVALIDATION_REASON_EXPIRED if memory.expired else INVALIDATION_REASON_DELETED
                groups[memory.tenant, why].append(SourceRef(kind=MEMORY, id=memory.id))
        for (tenant, why), sources in groups.items():
            await self._forgetting.invalidate(tenant, sources, why, caused_by=caused_by)
        await self._rows.remove([memory.id for memory in memories])

    async def reject(self, candidate: Memory, action: Action) -> None:
        """It leaves every context, and its row stays so that it is not proposed again."""
        pending = SourceRef(kind=MEMORY, id=candidate.id, version=PENDING)
        await self._forgetting.invalidate(
            candidate.tenant, [pending], INVALIDATION_REASON_SUPERSEDED, action=action
        )
        await self._rows.rewrite(replace(candidate, rejected=True))

    async def sweep(self) -> None:
        while due := await self._rows.expired():
            await self.discard(due)

    async def sendable(self, ids: Sequence[str], outside: bool) -> list[str]:
        """To an embeddings endpoint: not those that are forgotten, and have yet to be erased."""
        by_owner = defaultdict(list)
        for memory in await self._rows.of_anyone(ids):
            by_owner[memory.tenant, memory.actor_id].append(memory)
        sendable: list[str] = []
        for (tenant, actor_id), memories in by_owner.items():
            valid = await self._forgetting.valid(
                tenant,
                actor_id,
                [each for each in memories if not each.expired],
                lambda each: [*each.refs(), SourceRef(kind=ACTOR, id=each.actor_id)],
            )
            sendable += (each.id for each in valid)
        return sendable

    async def deliver(self, invalidation: Invalidation) -> None:
        tenant, actor_id = invalidation.tenant, invalidation.actor_id
        source = Ref(invalidation.kind, invalidation.source_id, invalidation.version)
        if source.kind == ACTOR:  # Only the actor's own runs have used them, and those go too.
            await self._rows.remove_all_of(tenant, source.id)
            return
        if source.kind == MEMORY and is_id(source.id):
            await self._finish(tenant, source, actor_id)
        while derived := await self._rows.derived_from(tenant, source, actor_id):
            await self.discard(derived, invalidation.invalidation_id)

    async def _finish(self, tenant: str, source: Ref, actor_id: str) -> None:
        owner = await self._rows.owner_of(tenant, source.id)
        if owner is None or actor_id not in ("", owner):
            return
        if not source.version:
            await self._rows.remove([source.id])
        for memory in await self._rows.read(owner, [source.id]):
            if memory.ref == source:
                await self._rows.rewrite(replace(memory, rejected=True))
