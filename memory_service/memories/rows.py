"""The tables of memories. A read for an actor names that actor, so it reaches nobody else's."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from backstay.errors import BackstayError, Code
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from memory_service.memories.records import (
    CASE_CANDIDATE,
    SESSION_SUMMARY,
    VERIFIED_FACT,
    Memory,
    Ref,
    Scope,
)
from memory_service.memories.wording import fingerprint
from memory_service.search import Entry, Index

_BATCH = 500
# What a memory is charged beside its own bytes, for its rows in the index.
_OVERHEAD_BYTES = 1024

_READ = "SELECT id::text, actor_id, sealed FROM memory_service.memories WHERE "
# The `||` keeps a generic plan off the indexes that begin with the actor.
_BY_IDS = _READ + "id = ANY($1::uuid[]) AND actor_id || '' = $2"
_OF_ANYONE = _READ + "id = ANY($1::uuid[])"
_PAGE = _READ + "actor_id = $1 AND id < $2 ORDER BY memories.id DESC LIMIT $3"
_HELD = "coalesce((SELECT bytes FROM memory_service.holdings WHERE actor_id = $2), 0)"
_TWIN = f"""
SELECT {_HELD}, id::text, actor_id, sealed
FROM (SELECT) AS always LEFT JOIN memory_service.memories ON content_digest = $1
"""
# One probe for each scope, however many memories it holds.
_SCOPES = """
WITH RECURSIVE found AS (
    SELECT ''::bytea AS scope
    UNION ALL
    SELECT (
        SELECT scope FROM memory_service.memories
        WHERE actor_id = $1 AND scope > found.scope ORDER BY scope LIMIT 1
    ) FROM found WHERE scope IS NOT NULL
)
SELECT scope FROM found WHERE scope > ''
"""
_ADD = f"""
WITH added AS (
    INSERT INTO memory_service.memories
    SELECT $1::uuid, $3::text, $2::text, $4::bytea, $5::bytea, $6::timestamptz, $7::int, $8::bytea
    WHERE {_HELD} + $7 <= $9::bigint
    ON CONFLICT DO NOTHING RETURNING id
), lineage AS (
    INSERT INTO memory_service.lineage
    SELECT source, id FROM added, unnest($10::bytea[]) AS source
), held AS (
    INSERT INTO memory_service.holdings AS stored SELECT $2, $7 FROM added
    ON CONFLICT (actor_id) DO UPDATE SET bytes = stored.bytes + excluded.bytes
), {{index}}
SELECT id FROM added
"""
_REWRITE = """
WITH lineage AS (
    DELETE FROM memory_service.lineage WHERE memory_id = $1 AND source <> ALL($4::bytea[])
)
UPDATE memory_service.memories SET sealed = $2, expires_at = $3 WHERE id = $1
"""
_REMOVE = """
WITH removed AS (
    DELETE FROM memory_service.memories WHERE id = ANY($1::uuid[]) RETURNING id, actor_id, bytes
), held AS (
    INSERT INTO memory_service.holdings AS stored
    SELECT actor_id, -sum(bytes) FROM removed GROUP BY actor_id ORDER BY actor_id
    ON CONFLICT (actor_id) DO UPDATE SET bytes = stored.bytes + excluded.bytes
), {index}
SELECT FROM removed
"""
_DERIVED = f"""
SELECT found.* FROM memory_service.lineage, LATERAL ({_READ} id = memory_id OFFSET 0) AS found
WHERE source = $1 AND $2 IN ('', actor_id) LIMIT {_BATCH}
"""
_OWNER = "SELECT actor_id FROM memory_service.memories WHERE id = $1 AND tenant = $2"
_OF_ACTOR = f"""
SELECT id::text FROM memory_service.memories WHERE actor_id = $1 AND tenant = $2 LIMIT {_BATCH}
"""
_EXPIRED = f"{_READ} expires_at <= now() ORDER BY expires_at LIMIT {_BATCH}"
_DROP_HOLDING = "DELETE FROM memory_service.holdings WHERE actor_id = $1 AND bytes = 0"


class Rows:
    def __init__(self, database: Database, keyring: Keyring, index: Index, most_bytes: int) -> None:
        self._fetch = database.fetch
        self._keyring = keyring
        self._index = index
        self._most_bytes = most_bytes

    async def read(self, actor_id: str, ids: Sequence[str]) -> list[Memory]:
        """Those that are there, in the order asked."""
        rows = {row[0]: row for row in await self._fetch(_BY_IDS, ids, actor_id)} if ids else {}
        return [self._open(*rows[each]) for each in ids if each in rows]

    async def of_anyone(self, ids: Sequence[str]) -> list[Memory]:
        return [self._open(*row) for row in await self._fetch(_OF_ANYONE, ids)]

    async def page(self, actor_id: str, before_id: str, limit: int) -> list[Memory]:
        return [self._open(*row) for row in await self._fetch(_PAGE, actor_id, before_id, limit)]

    async def scopes_of(self, actor_id: str) -> list[str]:
        return [row[0].hex() for row in await self._fetch(_SCOPES, actor_id)]

    def scope_name(self, actor_id: str, scope: Scope | None) -> str:
        """In the index. None is that of all the actor's summaries, which no run searches."""
        return self._digest(b"memory scope", actor_id, scope).hex()

    async def twin_of(self, memory: Memory) -> Memory | None:
        """The stored memory that says the same. Without one, it refuses what would not fit."""
        ((held, *twin),) = await self._fetch(_TWIN, self._content_digest(memory), memory.actor_id)
        if twin[0]:
            return self._open(*twin)
        if held + len(self._seal(memory)) + _OVERHEAD_BYTES > self._most_bytes:
            message = f"An actor's memories may take {self._most_bytes:,} bytes. Delete some."
            raise BackstayError(Code.MEMORY_FULL, message)
        return None

    async def add(self, memory: Memory) -> bool:
        """False if another write has just taken its place, or its room."""
        sealed, is_summary = self._seal(memory), memory.kind == SESSION_SUMMARY
        scope = self.scope_name(memory.actor_id, None if is_summary else memory.scope)
        group = None if is_summary else "in the order written"
        entry = Entry(
            memory.id, scope, memory.tenant, memory.text, group, sensitive=memory.scope.sensitive
        )
        added = await self._index.add(
            _ADD,
            *(memory.id, memory.actor_id, memory.tenant, bytes.fromhex(scope)),
            *(self._content_digest(memory), _expiry(memory), len(sealed) + _OVERHEAD_BYTES, sealed),
            *(self._most_bytes, self._lineage(memory)),
            entries=[entry],
        )
        return bool(added)

    async def rewrite(self, memory: Memory) -> None:
        """Its text and scope stay, and it may only lose sources."""
        sealed = self._seal(memory)
        await self._fetch(_REWRITE, memory.id, sealed, _expiry(memory), self._lineage(memory))

    async def remove(self, ids: Sequence[str]) -> None:
        await self._index.remove(_REMOVE, ids)

    async def remove_all_of(self, tenant: str, actor_id: str) -> None:
        while rows := await self._fetch(_OF_ACTOR, actor_id, tenant):
            await self.remove([row[0] for row in rows])
        await self._fetch(_DROP_HOLDING, actor_id)

    async def owner_of(self, tenant: str, memory_id: str) -> str | None:
        rows = await self._fetch(_OWNER, memory_id, tenant)
        return rows[0][0] if rows else None

    async def derived_from(self, tenant: str, source: Ref, actor_id: str) -> list[Memory]:
        """A batch. An empty version or actor id stands for any."""
        digest = self._digest(b"source", tenant, source)
        return [self._open(*row) for row in await self._fetch(_DERIVED, digest, actor_id)]

    async def expired(self) -> list[Memory]:
        """A batch."""
        return [self._open(*row) for row in await self._fetch(_EXPIRED)]

    def _content_digest(self, memory: Memory) -> bytes:
        said: list[object] = [memory.scope, fingerprint(memory.text)]
        if memory.kind == SESSION_SUMMARY:  # A session has one, whatever it says.
            said = [memory.scope.session_id]
        elif memory.kind == CASE_CANDIDATE:
            said.append(memory.module)
        elif memory.kind == VERIFIED_FACT:
            said.append(sorted(memory.objects))
        return self._digest(b"memory", memory.actor_id, memory.kind, said)

    def _lineage(self, memory: Memory) -> list[bytes]:
        named = memory.sources | {each._replace(version="") for each in memory.sources}
        return [self._digest(b"source", memory.tenant, each) for each in named]

    def _digest(self, purpose: bytes, *parts: object) -> bytes:
        return self._keyring.digest(msgspec.json.encode(parts), purpose)

    def _seal(self, memory: Memory) -> bytes:
        return self._keyring.seal(msgspec.msgpack.encode(memory), memory.actor_id, memory.id)

    def _open(self, memory_id: str, actor_id: str, sealed: bytes) -> Memory:
        return msgspec.msgpack.decode(self._keyring.open(sealed, actor_id, memory_id), type=Memory)


def _expiry(memory: Memory) -> datetime | None:
    return datetime.fromtimestamp(memory.expires_at, UTC) if memory.expires_at else None
