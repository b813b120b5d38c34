"""Keeps this replica's space complete, and embeds queries for it.

A write queues its entries for every space in its own statement, and an entry leaves the queue
with the statement that stores its vector. So a crash or a failed model only delays a vector.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import asyncpg

from backstay.errors import BackstayError
from backstay.shared.metrics import UNEMBEDDED
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from memory_service.search.embedders import Embedder, NotEmbedded, Text, Vector
from memory_service.search.entries import SEALED_PLACE
from memory_service.search.space import Space

# An owner names those of its entries, among these ids, that may be sent to an endpoint now.
# Some may be forgotten and not yet erased. It is told whether the endpoint is outside.
Sendable = Callable[[Sequence[str], bool], Awaitable[Sequence[str]]]

_BATCH = 16
_CALLER_SECONDS = 3
_BACKGROUND_SECONDS = 60

_ENTRIES = """
SELECT key, id::text, tenant, sealed FROM memory_service.entries
WHERE key = ANY($1) AND ($2 OR NOT sensitive)
"""
_ANY_TENANT = "SELECT tenant FROM memory_service.entries ORDER BY key LIMIT 1"
_VISIT = """
WITH used AS (
    UPDATE memory_service.spaces SET used_at = now()
    WHERE id = $1 AND used_at < now() - interval '1 hour'
)
SELECT unqueued_from, (
    SELECT count(*) FROM (SELECT FROM memory_service.unembedded WHERE space = $1 LIMIT 1000) AS few
) FROM memory_service.spaces WHERE id = $1
"""
# Claimed by being put off, for longer each time, so that a text that always fails is passed by.
_CLAIM = """
UPDATE memory_service.unembedded
SET attempts = attempts + 1, due_at = now() + interval '15 s' * 2 ^ least(attempts, 6)
WHERE space = $1 AND key = ANY(ARRAY(
    SELECT key FROM memory_service.unembedded WHERE space = $1 AND due_at <= now() AND attempts >= 0
    ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED
))
RETURNING key, attempts
"""
_QUEUE_OLDER = """
WITH page AS (
    SELECT key FROM memory_service.entries WHERE key >= $2 ORDER BY key LIMIT 256
), moved AS (
    UPDATE memory_service.spaces SET unqueued_from = (
        SELECT min(key) FROM memory_service.entries WHERE key > (SELECT max(key) FROM page)
    ) WHERE id = $1 AND unqueued_from = $2
    RETURNING id
)
INSERT INTO memory_service.unembedded
SELECT id, key, now() FROM moved, page
WHERE (SELECT key FROM {table} WHERE key = page.key) IS NULL
ON CONFLICT DO NOTHING
"""
_UNQUEUE = "DELETE FROM memory_service.unembedded WHERE space = $1 AND key = ANY($2)"


class Vectors:
    def __init__(
        self, database: Database, keyring: Keyring, embedder: Embedder, owners: Sequence[Sendable]
    ) -> None:
        self.space = Space(database, embedder.space_id)
        self._database = database
        self._keyring = keyring
        self._embedder = embedder
        self._owners = () if embedder.is_local else owners
        self.min_similarity = embedder.min_similarity

    async def of_query(self, query: Text, *, sensitive: bool) -> Vector | None:
        if self._embedder.is_private or not sensitive:
            with suppress(NotEmbedded, TimeoutError):
                async with _callers_patience():
                    return (await self._embed([query], _CALLER_SECONDS, searching=True))[0]
        return None

    async def embed_written(self, keys: Sequence[int]) -> None:
        """The write has committed, so nothing that happens here may fail it."""
        with suppress(NotEmbedded, BackstayError, asyncpg.PostgresError, TimeoutError):
            for start in range(0, len(keys), _BATCH):
                async with _callers_patience():
                    await self._embed_entries(keys[start : start + _BATCH], _CALLER_SECONDS)

    async def catch_up(self) -> bool:
        """Do one step of what is owed, and say whether there was one."""
        state = await self._database.fetch_row(_VISIT, self.space.id)
        if state is None:
            self.space.forget()
            if found := await self._database.fetch_row(_ANY_TENANT):
                with suppress(NotEmbedded):
                    await self._embed([Text("Backstay", found[0])], _BACKGROUND_SECONDS)
                    return True
            return False
        unqueued_from, waiting = state
        UNEMBEDDED.labels(self.space.id).set(waiting)
        if self._embedder.is_resting:
            return False
        if waiting and (claimed := await self._database.fetch(_CLAIM, self.space.id, _BATCH)):
            # One text can spoil a batch, so those that have failed before go alone.
            await self._embed_claimed([key for key, attempts in claimed if attempts == 1])
            for key in (key for key, attempts in claimed if attempts > 1):
                await self._embed_claimed([key])
            return True
        if unqueued_from is None:
            return False
        await self._database.fetch(self.space.sql(_QUEUE_OLDER), self.space.id, unqueued_from)
        return True

    async def _embed_claimed(self, keys: Sequence[int]) -> None:
        with suppress(NotEmbedded):
            await self._embed_entries(keys, _BACKGROUND_SECONDS)

    async def _embed_entries(self, keys: Sequence[int], seconds: float) -> None:
        rows = await self._database.fetch(_ENTRIES, keys, self._embedder.is_private)
        if self._owners:
            ids, outside = [row[1] for row in rows], not self._embedder.is_private
            sendable = {each for owner in self._owners for each in await owner(ids, outside)}
            rows = [row for row in rows if row[1] in sendable]
        texts = {
            key: Text(self._keyring.open(sealed, entry_id, SEALED_PLACE).decode(), tenant)
            for key, entry_id, tenant, sealed in rows
        }
        if deleted_or_withheld := [key for key in keys if key not in texts]:
            await self._database.fetch(_UNQUEUE, self.space.id, deleted_or_withheld)
        if texts:
            vectors = await self._embed(list(texts.values()), seconds)
            await self.space.store(dict(zip(texts, vectors, strict=True)))

    async def _embed(
        self, texts: Sequence[Text], seconds: float, *, searching: bool = False
    ) -> list[Vector]:
        vectors = await self._embedder.embed(texts, seconds=seconds, searching=searching)
        try:
            await self.space.admit(vectors)
        except NotEmbedded as failure:
            self._embedder.note(failure)
            raise
        return vectors


def _callers_patience() -> asyncio.Timeout:
    """For a local model that is still loading. An endpoint's own limit comes first."""
    return asyncio.timeout(2 * _CALLER_SECONDS)
