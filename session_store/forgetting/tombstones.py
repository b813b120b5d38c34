"""The tombstone of a source, which is written in one statement with all that follows from it."""

from collections.abc import Sequence

from backstay.internal.store.v1.log_pb2 import SourceRef

STORE, MEMORY = "session-store", "memory-service"


def tombstone_steps(rows: str, root_id: str = "NULL::uuid") -> str:
    """Steps for a `WITH` list. The step `tombstones` gives those that are new.

    `rows` is a query for: tenant, kind, source id, version, actor id, reason. An empty version or
    actor id covers all. It may give no rows, repeats, and rows of several tenants:

        tombstone_steps("SELECT tenant, 'session', id::text, '', '', 'archived' FROM done")

    The steps lock the directory's row, so name them only in a statement that may need them.
    """
    return f"""
{queueing_steps(rows, root_id)}, tombstone_tenants AS (
    SELECT tenant, row_number() OVER () - 1 AS place FROM tombstones GROUP BY tenant
), tombstone_revision AS (
    UPDATE session_store.directory
    SET revision = revision + (SELECT count(*) FROM tombstone_tenants)
    WHERE only_row AND EXISTS (SELECT FROM tombstones) RETURNING revision
), tombstone_staleness AS (
    INSERT INTO session_store.tenants (id, record, revision, invalidated_at)
    SELECT tenant, jsonb_build_object('id', tenant), revision - place, revision - place
    FROM tombstone_tenants, tombstone_revision
    ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, invalidated_at = excluded.revision
)"""


def queueing_steps(rows: str, root_id: str = "NULL::uuid", due_at: str = "now()") -> str:
    """The same, for a statement that raises the revision itself."""
    return f"""
tombstones AS (
    INSERT INTO session_store.invalidations
        (tenant, kind, source_id, version, actor_id, reason, root_id)
    SELECT *, {root_id} FROM ({rows}) AS invalid ORDER BY 1, 2, 3, 4
    ON CONFLICT DO NOTHING RETURNING id, tenant, root_id
), tombstone_deliveries AS (
    INSERT INTO session_store.deliveries (invalidation_id, consumer, root_id, tenant, due_at)
    SELECT id, consumer, coalesce(root_id, id), tenant, {due_at}
    FROM tombstones, unnest(ARRAY['{STORE}', '{MEMORY}']) AS consumer
)"""


def is_invalid(source: str, tenant: str, actor_id: str) -> str:
    """A condition on the row `source`, which has a kind, a source_id and a version."""
    return f"""EXISTS (
        SELECT FROM session_store.invalidations AS tombstone
        WHERE tombstone.tenant = {tenant} AND tombstone.kind = {source}.kind
            AND tombstone.source_id = {source}.source_id
            AND tombstone.version IN ('', {source}.version)
            AND tombstone.actor_id IN ('', {actor_id})
        OFFSET 0
    )"""


def columns_of(sources: Sequence[SourceRef]) -> tuple[list[str], list[str], list[str]]:
    return [s.kind for s in sources], [s.id for s in sources], [s.version for s in sources]
