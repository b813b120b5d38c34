"""MemoryService. Every statement names the caller, so none can reach another actor's rows."""

from collections.abc import Iterable

from backstay.errors import BackstayError, Code
from backstay.memory.v1 import memories_pb2 as messages
from backstay.shared.guard import Actor
from backstay.shared.ids import checked_id, new_id, not_found
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from memory_service.search.terms import terms_of

_MAX_TEXT_BYTES = 16 * 1024
_KINDS = {messages.MEMORY_KIND_USER_PREFERENCE: "user-preference"}
_KINDS_BY_WORD = {word: kind for kind, word in _KINDS.items()}

# On a repeat the update changes nothing, and is there to return the first id.
_CREATE = """
WITH memory AS (
    INSERT INTO memory_service.memories AS stored VALUES ($1, $2, $3, $4, $5, $6, $7)
    ON CONFLICT (content_digest) DO UPDATE SET kind = stored.kind
    RETURNING id
), terms AS (
    INSERT INTO memory_service.terms
    SELECT term_digest, id, occurrences
    FROM memory, unnest($8::bytea[], $9::int[]) AS term (term_digest, occurrences)
    WHERE id = $1
)
SELECT id::text FROM memory
"""
_LIST = """
SELECT id::text, kind, sealed, created_at FROM memory_service.memories
WHERE actor_id = $1 AND id < $2 ORDER BY memories.id DESC LIMIT $3
"""
# BM25 over the actor's own memories, with k1 = 1.2 and b = 0.75.
_SEARCH = """
WITH corpus AS MATERIALIZED (
    SELECT count(*)::float8 AS size, avg(term_count)::float8 AS average_length
    FROM memory_service.memories WHERE actor_id = $1
), hits AS (
    SELECT memory_id, occurrences::float8, count(*) OVER (PARTITION BY term_digest) AS holders
    FROM memory_service.terms WHERE term_digest = ANY($2)
), best AS (
    SELECT memory_id, sum(
        ln(1 + (size - holders + 0.5) / (holders + 0.5)) * occurrences * 2.2
        / (occurrences + 1.2 * (0.25 + 0.75 * (
            SELECT term_count FROM memory_service.memories WHERE id = memory_id
        ) / average_length))
    ) AS score
    FROM hits, corpus GROUP BY memory_id ORDER BY score DESC, memory_id DESC LIMIT $3
)
SELECT memory_id::text, score, (
    SELECT sealed FROM memory_service.memories WHERE id = memory_id AND actor_id = $1
)
FROM best ORDER BY score DESC, best.memory_id DESC
"""
_DELETE = "DELETE FROM memory_service.memories WHERE id = $1 AND actor_id = $2 RETURNING id"


class MemoryServicer:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring

    async def create_memory(
        self, request: messages.CreateMemoryRequest, caller: Actor
    ) -> messages.CreateMemoryResponse:
        kind = _KINDS.get(request.kind)
        if kind is None:
            raise BackstayError(Code.INVALID_INPUT, "The kind must be user-preference.")
        text = _checked_text(request.text, "text")
        return messages.CreateMemoryResponse(memory_id=await self.keep(caller, kind, text))

    async def keep(self, caller: Actor, kind: str, text: str) -> str:
        memory_id, terms = new_id(), terms_of(text)
        (row,) = await self._database.fetch(
            _CREATE,
            memory_id,
            caller.tenant,
            caller.id,
            kind,
            self._keyring.digest(f"{caller.id}\n{kind}\n{text}".encode()),
            terms.total(),
            self._keyring.seal(text.encode(), caller.id, memory_id),
            self._digests(caller, terms),
            list(terms.values()),
        )
        return str(row[0])

    async def list_memories(
        self, request: messages.ListMemoriesRequest, caller: Actor
    ) -> messages.ListMemoriesResponse:
        limit = checked_limit(request, default=50)
        rows = await self._database.fetch(_LIST, caller.id, checked_cursor(request), limit + 1)
        memories = [
            messages.Memory(
                memory_id=memory_id,
                kind=_KINDS_BY_WORD.get(kind),
                text=self._keyring.open(sealed, caller.id, memory_id).decode(),
                created_at=created_at,
            )
            for memory_id, kind, sealed, created_at in rows[:limit]
        ]
        next_cursor = memories[-1].memory_id if len(rows) > limit else None
        return messages.ListMemoriesResponse(memories=memories, next_cursor=next_cursor)

    async def search_memories(
        self, request: messages.SearchMemoriesRequest, caller: Actor
    ) -> messages.SearchMemoriesResponse:
        limit = checked_limit(request, default=10)
        terms = self._digests(caller, terms_of(_checked_text(request.query, "query")))
        rows = await self._database.fetch(_SEARCH, caller.id, terms, limit)
        results = [
            messages.SearchResult(
                memory_id=memory_id,
                text=self._keyring.open(sealed, caller.id, memory_id).decode(),
                score=score,
            )
            for memory_id, score, sealed in rows
        ]
        return messages.SearchMemoriesResponse(results=results)

    async def delete_memory(
        self, request: messages.DeleteMemoryRequest, caller: Actor
    ) -> messages.DeleteMemoryResponse:
        memory_id = checked_id(request.memory_id, "memory")
        if not await self._database.fetch(_DELETE, memory_id, caller.id):
            raise not_found("memory")
        return messages.DeleteMemoryResponse()

    def _digests(self, caller: Actor, terms: Iterable[str]) -> list[bytes]:
        return [self._keyring.digest(f"{caller.id}\n{term}".encode()) for term in terms]


def _checked_text(text: str, field: str) -> str:
    if len(text.encode()) > _MAX_TEXT_BYTES:
        message = f"The {field} is over {_MAX_TEXT_BYTES:,} bytes."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
    if not text.strip():
        raise BackstayError(Code.INVALID_INPUT, f"The {field} is blank.")
    return text
