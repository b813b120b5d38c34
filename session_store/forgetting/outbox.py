"""The deliveries that tombstones owe to each service."""

import time
from collections.abc import Sequence
from typing import Any

from backstay.agent.v1.sources_pb2 import Invalidation, OutboxQueue
from backstay.internal.store.v1.forgetting_pb2 import ReadInvalidationRequest
from backstay.shared import metrics
from backstay.shared.ids import checked_id, not_found
from backstay.shared.sources import ACTOR
from backstay.shared.storage.database import Database
from session_store.forgetting.tombstones import MEMORY, STORE
from session_store.leasing import leasing

_FIRST_LEASE_SECONDS = 3
_MOST_DOUBLINGS = 6

_COLUMNS = "id::text, tenant, kind, source_id, version, actor_id, reason, created_at"
_CLAIM = f"""
{leasing("deliveries", "invalidation_id", _FIRST_LEASE_SECONDS, _MOST_DOUBLINGS)}
SELECT {_COLUMNS} FROM session_store.invalidations
WHERE id = ANY(ARRAY(SELECT invalidation_id FROM claimed))
"""
_WITH_PROGRESS = f"""
SELECT {_COLUMNS}, (
    SELECT count(*) FROM session_store.deliveries
    WHERE root_id = coalesce(invalidations.root_id, invalidations.id)
)
FROM session_store.invalidations
"""
_READ = f"{_WITH_PROGRESS} WHERE id = $1"
_READ_ERASURE = f"{_WITH_PROGRESS} WHERE (tenant, kind, source_id) = ($1, '{ACTOR}', $2)"
_COUNT = f"""
SELECT service, owed.* FROM unnest(ARRAY['{STORE}', '{MEMORY}']) AS service, LATERAL (
    SELECT count(*), count(*) FILTER (WHERE attempts > 1), min(created_at)
    FROM session_store.deliveries WHERE consumer = service AND $1 IN ('', tenant)
) AS owed
"""


async def claim(
    database: Database, consumer: str, done_ids: Sequence[str], limit: int
) -> list[Invalidation]:
    return [_described(*row) for row in await database.fetch(_CLAIM, consumer, [*done_ids], limit)]


async def read(database: Database, request: ReadInvalidationRequest) -> Invalidation:
    if request.erased_actor_id:
        row = await database.fetch_row(_READ_ERASURE, request.tenant, request.erased_actor_id)
    else:
        row = await database.fetch_row(_READ, checked_id(request.invalidation_id, "invalidation"))
    if row is None:
        raise not_found("invalidation")
    *fields, pending = row
    invalidation = _described(*fields)
    invalidation.pending_deliveries, invalidation.complete = pending, not pending
    return invalidation


async def queues(database: Database, tenant: str = "") -> list[OutboxQueue]:
    return [
        OutboxQueue(service=service, pending=pending, retried=retried, oldest_created_at=oldest)
        for service, pending, retried, oldest in await database.fetch(_COUNT, tenant)
    ]


async def measure(database: Database) -> None:
    for queue in await queues(database):
        age = time.time() - queue.oldest_created_at.seconds if queue.pending else 0
        metrics.OUTBOX_PENDING.labels(queue.service).set(queue.pending)
        metrics.OUTBOX_OLDEST_SECONDS.labels(queue.service).set(age)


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
