"""One model's vectors. They have a table of their own, so no query can meet another model's."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

import asyncpg
import msgspec

from backstay.shared.storage.database import Database
from memory_service.search.embedders import NotEmbedded, Vector

# A scope's first entries stay out of the graph and are always compared one by one. So a small
# scope is searched exactly and written cheaply, and is not lost among the large ones.
UNLINKED = 1000
_MOST_LINKED_DIMENSIONS = 4000  # pgvector's limit.

# The foreign key waits for the writes in flight. So each entry either is there when the older
# ones are queued, or is written by a statement that sees this space and queues it.
_CREATE = """
DO $$ BEGIN
    INSERT INTO memory_service.spaces VALUES ('{id}', {dimensions}, -9223372036854775808)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN RETURN; END IF;
    SET LOCAL lock_timeout = '2s';
    CREATE TABLE {table} (
        key bigint PRIMARY KEY REFERENCES memory_service.entries ON DELETE CASCADE,
        scope bytea NOT NULL,
        linked boolean NOT NULL,
        embedding halfvec({dimensions}) NOT NULL
    );
    ALTER TABLE {table} ALTER embedding SET STORAGE MAIN;
    CREATE INDEX ON {table} (scope, (linked::int));
    {graph}
END $$
"""
GRAPH = "CREATE INDEX graph_{id} ON {table} USING hnsw (embedding halfvec_ip_ops) WHERE linked;"
# In the order in which a deletion takes them.
_DROP = """
DO $$ BEGIN
    DELETE FROM memory_service.spaces WHERE id = '{id}' AND used_at < now() - interval '7 days';
    IF NOT FOUND THEN RETURN; END IF;
    DELETE FROM memory_service.unembedded WHERE space = '{id}';
    SET LOCAL lock_timeout = '500ms';
    LOCK memory_service.entries;
    DROP TABLE {table};
END $$
"""
_UNUSED = """
SELECT id FROM memory_service.spaces WHERE id > '' AND used_at < now() - interval '7 days'
"""
_DIMENSIONS = "SELECT dimensions FROM memory_service.spaces WHERE id = $1"
# An entry that is being deleted stays queued. To wait for it could deadlock with its deletion.
_STORE = """
WITH live AS (
    SELECT key, scope, embedding
    FROM unnest($1::bigint[], $2::text[]) AS given (key, embedding), LATERAL (
        SELECT scope FROM memory_service.entries WHERE key = given.key FOR KEY SHARE SKIP LOCKED
    ) AS entry
), stored AS (
    INSERT INTO {table}
    SELECT key, scope,
        (SELECT entry_count FROM memory_service.scopes WHERE scope = live.scope) > $3,
        embedding::halfvec
    FROM live ORDER BY key
    ON CONFLICT DO NOTHING
)
DELETE FROM memory_service.unembedded
WHERE space = '{id}' AND key = ANY(ARRAY(SELECT key FROM live))
"""
# The settings last for this statement. `IS TRUE` and the cast of `linked` leave the planner no
# other way to the linked entries than the graph, whatever it believes of the table's size.
_NEAREST = """
WITH query AS MATERIALIZED (SELECT $1::text::halfvec AS embedding), found AS (
    SELECT key, embedding <#> (TABLE query) AS distance FROM {table} WHERE scope = ANY($2)
    UNION ALL
    SELECT key, embedding <#> (TABLE query) FROM {table}
    WHERE scope = ANY($3) AND linked::int = 0
    UNION ALL (
        SELECT key, embedding <#> (TABLE query) FROM {table}
        WHERE cardinality($3) > 0 AND linked AND (scope = ANY($3)) IS TRUE AND (
            SELECT set_config('hnsw.ef_search', $4::int::text, true)
                || set_config('hnsw.iterative_scan', 'relaxed_order', true)
        ) IS NOT NULL
        ORDER BY 2 LIMIT $4
    )
)
SELECT key, -distance FROM found ORDER BY distance LIMIT $4
"""
_SIMILARITIES = """
SELECT key, -(embedding <#> (SELECT $1::text::halfvec)) FROM {table} WHERE key = ANY($2)
"""


class Space:
    def __init__(self, database: Database, space_id: str) -> None:
        self.id = space_id
        self._database = database
        self._dimensions: int | None = None

    def sql(self, template: str, **more: object) -> str:
        return template.format(id=self.id, table=f"memory_service.vectors_{self.id}", **more)

    async def admit(self, vectors: Sequence[Vector]) -> None:
        """Comes before any use. The first vector tells the size, and so makes the space."""
        if self._dimensions is None:
            size = len(vectors[0])
            graph = self.sql(GRAPH) if size <= _MOST_LINKED_DIMENSIONS else ""
            try:
                await self._database.fetch(self.sql(_CREATE, dimensions=size, graph=graph))
            except asyncpg.LockNotAvailableError:
                raise NotEmbedded("The table for its vectors could not be made yet.") from None
            ((self._dimensions,),) = await self._database.fetch(_DIMENSIONS, self.id)
        if any(len(vector) != self._dimensions for vector in vectors):
            raise NotEmbedded(
                f"The model's vectors no longer have {self._dimensions} dimensions. "
                "Give another model another name."
            )

    def forget(self) -> None:
        """It may have been dropped while this replica was away."""
        self._dimensions = None

    async def store(self, vectors: Mapping[int, Vector]) -> None:
        spelled = [*map(_spelled, vectors.values())]
        has_graph = (self._dimensions or 0) <= _MOST_LINKED_DIMENSIONS
        unlinked = UNLINKED if has_graph else sys.maxsize
        await self._database.fetch(self.sql(_STORE), list(vectors), spelled, unlinked)

    async def nearest(
        self, query: Vector, small: Sequence[bytes], large: Sequence[bytes], limit: int
    ) -> dict[int, float]:
        """Similarities by key: exact in the `small` scopes, and by the graph in the `large`."""
        rows = await self._database.fetch(self.sql(_NEAREST), _spelled(query), small, large, limit)
        return {row[0]: row[1] for row in rows}

    async def similarities(self, query: Vector, keys: Sequence[int]) -> dict[int, float]:
        rows = await self._database.fetch(self.sql(_SIMILARITIES), _spelled(query), keys)
        return {row[0]: row[1] for row in rows}


def _spelled(vector: Vector) -> str:
    """Several times faster to send than an array."""
    return msgspec.json.encode(vector).decode()


async def drop_unused_spaces(database: Database) -> None:
    for (space_id,) in await database.fetch(_UNUSED):
        with suppress(asyncpg.LockNotAvailableError):  # A backup is being made.
            await database.fetch(Space(database, space_id).sql(_DROP))
