"""The deliveries that tombstones owe to each service."""

from collections.abc import Sequence
from typing import Any

from backstay.agent.v1.sources_pb2 import Invalidation
from backstay.shared.storage.database import Database

_FIRST_LEASE_SECONDS = 3
_MOST_DOUBLINGS = 6

_COLUMNS = "id::text, tenant, kind, source_id, version, actor_id, reason, created_at"
_CLAIM = f"""
WITH acknowledged AS (
    DELETE FROM session_store.deliveries WHERE invalidation_id = ANY($2::uuid[]) AND consumer = $1
), claimed AS (
    UPDATE session_store.deliveries SET attempts = attempts + 1, due_at = now()
        + interval '{_FIRST_LEASE_SECONDS} seconds' * 2 ^ least(attempts, {_MOST_DOUBLINGS})
    WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM session_store.deliveries
        WHERE consumer = $1 AND due_at <= now() AND invalidation_id <> ALL($2)
        ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED
    ))
    RETURNING invalidation_id
)
SELECT {_COLUMNS} FROM session_store.invalidations
WHERE id = ANY(ARRAY(SELECT invalidation_id FROM claimed))
"""


async def claim(
    database: Database, consumer: str, done_ids: Sequence[str], limit: int
) -> list[Invalidation]:
    return [_described(*row) for row in await database.fetch(_CLAIM, consumer, [*done_ids], limit)]


def _described(*fields: Any) -> Invalidation:
    invalidation_id, tenant, kind, source_id, version, actor_id, reason, created_at = fields
    return Invalidation(
        invalidation_id=invalidation_id,
        tenant=tenant,
        kind=kind,
        source_id=source_id,
        version=version or None,
        actor_id=actor_id or None,
        reason=f"INVALIDATION_REASON_{reason.upper()}",  # type: ignore[arg-type]
        created_at=created_at,
    )
