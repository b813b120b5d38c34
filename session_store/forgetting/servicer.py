"""ForgettingService."""

from backstay.agent.v1.sources_pb2 import InvalidationReason
from backstay.internal.store.v1 import forgetting_pb2 as messages
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.storage.database import Database
from session_store.audit.log import AuditLog
from session_store.forgetting import outbox, uses
from session_store.forgetting.tombstones import MEMORY, columns_of, is_invalid, tombstone_steps

_NAMED = """
unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY
AS named (kind, source_id, version, place)
"""
_STEPS = tombstone_steps(
    f"SELECT $1::text, kind, source_id, version, $5::text, $6::text FROM {_NAMED}",
    "(SELECT coalesce(root_id, id) FROM session_store.invalidations WHERE id = $7)",
)
_INVALIDATE = f"WITH {_STEPS}, done AS (SELECT id FROM tombstones LIMIT 1)"
_FIND_IDS = f"""
SELECT coalesce((
    SELECT id::text FROM session_store.invalidations
    WHERE (tenant, kind, source_id, version, actor_id, reason)
        = ($1, named.kind, named.source_id, named.version, $5, $6)
), '')
FROM {_NAMED} ORDER BY place
"""
_RESTORE = f"""
WITH done AS (
    DELETE FROM session_store.invalidations WHERE id = ANY(ARRAY(
        SELECT id FROM {_NAMED}, LATERAL (
            SELECT id FROM session_store.invalidations
            WHERE (tenant, kind, source_id) = ($1, named.kind, named.source_id)
                AND actor_id = $5 AND reason = 'revoked'
            OFFSET 0
        ) AS found
    ))
    RETURNING id
)
"""
_CHECK = f"SELECT place - 1 FROM {_NAMED} WHERE {is_invalid('named', '$1', '$5')}"


class ForgettingServicer:
    def __init__(self, database: Database, audit_log: AuditLog) -> None:
        self._database = database
        self._audit_log = audit_log

    async def invalidate_sources(
        self, request: messages.InvalidateSourcesRequest
    ) -> messages.InvalidateSourcesResponse:
        reason = InvalidationReason.Name(request.reason).rpartition("_")[2].lower()
        named = request.tenant, *columns_of(request.sources), request.actor_id, reason
        await self._write(request.action, _INVALIDATE, *named, request.caused_by or None)
        rows = await self._database.fetch(_FIND_IDS, *named)
        return messages.InvalidateSourcesResponse(invalidation_ids=[row[0] for row in rows])

    async def restore_sources(
        self, request: messages.RestoreSourcesRequest
    ) -> messages.RestoreSourcesResponse:
        named = request.tenant, *columns_of(request.sources), request.actor_id
        await self._write(request.action, _RESTORE, *named)
        return messages.RestoreSourcesResponse()

    async def check_sources(
        self, request: messages.CheckSourcesRequest
    ) -> messages.CheckSourcesResponse:
        named = request.tenant, *columns_of(request.sources), request.actor_id
        rows = await self._database.fetch(_CHECK, *named)
        return messages.CheckSourcesResponse(invalid=[row[0] for row in rows])

    async def read_live_sources(
        self, request: messages.ReadLiveSourcesRequest
    ) -> messages.ReadLiveSourcesResponse:
        return await uses.read_live(self._database, request.session_id)

    async def claim_deliveries(
        self, request: messages.ClaimDeliveriesRequest
    ) -> messages.ClaimDeliveriesResponse:
        claimed = await outbox.claim(self._database, MEMORY, request.done_ids, request.limit)
        return messages.ClaimDeliveriesResponse(invalidations=claimed)

    async def read_invalidation(
        self, request: messages.ReadInvalidationRequest
    ) -> messages.ReadInvalidationResponse:
        invalidation = await outbox.read(self._database, request)
        return messages.ReadInvalidationResponse(invalidation=invalidation)

    async def read_outbox(self, request: messages.ReadOutboxRequest) -> messages.ReadOutboxResponse:
        return messages.ReadOutboxResponse(
            queues=await outbox.queues(self._database, request.tenant)
        )

    async def find_uses(self, request: messages.FindUsesRequest) -> messages.FindUsesResponse:
        return await uses.find(self._database, request)

    async def _write(self, action: Action, steps: str, *arguments: object) -> None:
        if action.name:
            await self._audit_log.fetch(action, steps, *arguments)
        else:
            await self._database.fetch(f"{steps} SELECT FROM done", *arguments)
