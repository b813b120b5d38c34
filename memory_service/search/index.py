"""The index, as its owners see it.

Entries change in the owner's own statement, so neither side is ever without the other. The
statement names the ids in a query called `added` or `removed`, and leaves a place for the index:

    WITH added AS (INSERT INTO notes VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id), {index}
    SELECT id FROM added

The index's own queries are called `new_*`, `old_entries`, `old_postings` and `counted_scopes`.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import asyncpg

from backstay.shared.audit import Auditor
from backstay.shared.logs import log
from backstay.shared.rpc.channel import Peer
from backstay.shared.settings import SearchSettings
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.tasks import repeating
from memory_service.search.embedders import Embedder, LocalModel, Model, Text
from memory_service.search.encoder import Encoder
from memory_service.search.entries import SEALED_PLACE, Digests, Entry, Hit
from memory_service.search.ranking import reranked
from memory_service.search.searching import Effort, Search
from memory_service.search.space import drop_unused_spaces
from memory_service.search.vectors import Vectors
from memory_service.search.writes import columns_of, completed

_RERANKED = 30
_IDLE_SECONDS = 2

_HITS = "SELECT key, id::text, sealed FROM memory_service.entries WHERE key = ANY($1)"
_MARK = """
UPDATE memory_service.entries SET sensitive = true WHERE id = ANY($1::uuid[]) AND NOT sensitive
"""
_TEXTS = "SELECT id::text, sealed FROM memory_service.entries WHERE id = ANY($1::uuid[])"


class Index:
    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        embedder: Embedder | None = None,
        reranker: Encoder | None = None,
    ) -> None:
        self.effort = Effort()
        self._database = database
        self._keyring = keyring
        self._digests = Digests(keyring)
        self._vectors = Vectors(database, keyring, embedder) if embedder else None
        self._reranker = reranker

    async def add(
        self, sql: str, *arguments: Any, entries: Sequence[Entry]
    ) -> list[asyncpg.Record]:
        """Run `sql`, and add those of `entries` that its `added` names and the index lacks."""
        return await self._write(sql, arguments, entries, removes=False)

    async def remove(self, sql: str, *arguments: Any) -> list[asyncpg.Record]:
        """Run `sql`, and erase the entries that its `removed` names: 500 at most, for time."""
        statement = completed(sql, len(arguments), adds=False, removes=True)
        return await self._database.fetch(statement, *arguments)

    async def replace(
        self, sql: str, *arguments: Any, entries: Sequence[Entry]
    ) -> list[asyncpg.Record]:
        """`add` and `remove` at once, of different ids."""
        return await self._write(sql, arguments, entries, removes=True)

    async def search(
        self,
        scopes: Sequence[str],
        query: str,
        limit: int,
        *,
        tenant: str,
        actor_id: str,
        sensitive: bool = False,
    ) -> list[Hit]:
        """The best entries of `scopes`, best first. It sees every write that has returned.

        `tenant` and `actor_id` say who asks, for the audit log. They grant nothing. A `sensitive`
        query goes to no endpoint outside the operator's network.
        """
        search = Search(self._database, self._digests, self._vectors, self.effort)
        wanted = max(limit, _RERANKED) if self._reranker else limit
        scores = await search.run(
            scopes, Text(query, tenant, actor_id), wanted, sensitive=sensitive
        )
        if not scores:
            return []
        found = {
            key: Hit(entry_id, scores[key], self._text(entry_id, sealed))
            for key, entry_id, sealed in await self._database.fetch(_HITS, list(scores))
        }
        hits = [found[key] for key in scores if key in found]
        if self._reranker and hits:
            hits = await _rerank(self._reranker, query, hits)
        return hits[:limit]

    async def mark_sensitive(self, ids: Sequence[str]) -> None:
        await self._database.fetch(_MARK, ids)

    async def texts(self, ids: Sequence[str]) -> dict[str, str]:
        """By id, for an owner that keeps no copy of its own."""
        return {row[0]: self._text(*row) for row in await self._database.fetch(_TEXTS, ids)}

    async def catch_up(self) -> None:
        """Embed what is due, and then drop the vectors of models that have gone out of use."""
        while self._vectors and await self._vectors.catch_up():
            pass
        await drop_unused_spaces(self._database)

    async def _write(
        self, sql: str, arguments: Sequence[Any], entries: Sequence[Entry], *, removes: bool
    ) -> list[asyncpg.Record]:
        statement = completed(sql, len(arguments), adds=True, removes=removes)
        columns = columns_of(entries, self._keyring)
        space_id = self._vectors.space.id if self._vectors else ""
        rows = await self._database.fetch(statement, *arguments, *columns, space_id)
        if self._vectors:
            await self._vectors.embed_written([self._digests.key(entry.id) for entry in entries])
        return rows

    def _text(self, entry_id: str, sealed: bytes) -> str:
        return self._keyring.open(sealed, entry_id, SEALED_PLACE).decode()


async def _rerank(reranker: Encoder, query: str, hits: Sequence[Hit]) -> list[Hit]:
    judged = [(await reranker.encode((query, hit.text), searching=True))[0] for hit in hits]
    scores = reranked([hit.score for hit in hits], judged)
    rescored = (Hit(hit.id, score, hit.text) for hit, score in zip(hits, scores, strict=True))
    return sorted(rescored, key=lambda hit: -hit.score)


@asynccontextmanager
async def open_index(
    settings: SearchSettings, database: Database, keyring: Keyring, store: Peer
) -> AsyncIterator[Index]:
    async with AsyncExitStack() as parts:
        model: Model | None = None
        if settings.embeddings and settings.embedding_url:
            # Imported here, since an HTTP client is large.
            from backstay.shared.models import ModelClient
            from memory_service.search.endpoint import Endpoint

            client = await parts.enter_async_context(ModelClient())
            model = Endpoint(settings, client, Auditor(store), keyring)
        elif settings.embeddings and settings.embedding_dir:
            model = LocalModel(Encoder(settings.embedding_dir, "embedding"))
        elif settings.embeddings:
            log.warning("no embedding model is set, so search goes by words alone")
        reranker = Encoder(settings.rerank_dir, "rerank") if settings.rerank_dir else None
        index = Index(database, keyring, Embedder(model, settings) if model else None, reranker)
        async with repeating(index.catch_up, pause=_IDLE_SECONDS):
            yield index
