"""The index, as its owners see it.

Entries change in the owner's own statement, so neither side is ever without the other. The
statement names the ids in a query called `added` or `removed`, and leaves a place for the index:

    WITH added AS (INSERT INTO notes VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id), {index}
    SELECT id FROM added

The index's own queries are called `new_*`, `old_entries`, `old_postings` and `counted_scopes`.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import asyncpg

from backstay.shared.audit import Auditor
from backstay.shared.logs import log
from backstay.shared.rpc.channel import Peer
from backstay.shared.settings import CannotStart, SearchSettings
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.tasks import repeating
from memory_service.search.embedders import Embedder, LocalModel, Text
from memory_service.search.encoder import Encoder
from memory_service.search.entries import SEALED_PLACE, Digests, Entry, Hit
from memory_service.search.ranking import reranked
from memory_service.search.searching import Effort, Search
from memory_service.search.space import drop_unused_spaces
from memory_service.search.vectors import Sendable, Vectors
from memory_service.search.writes import columns_of, completed

_RERANKED = 30
_IDLE_SECONDS = 2
_AWAITING_SECONDS = 0.2

_HITS = "SELECT key, id::text, sealed FROM memory_service.entries WHERE key = ANY($1)"


class Index:
    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        embedder: Embedder | None = None,
        reranker: Encoder | None = None,
    ) -> None:
        self.effort = Effort()
        self.owners: list[Sendable] = []
        self._database = database
        self._keyring = keyring
        self._digests = Digests(keyring)
        self._vectors: Vectors | None = None
        self._reranker = reranker
        if embedder:
            self.embed_with(embedder)

    def embed_with(self, embedder: Embedder) -> None:
        self._vectors = Vectors(self._database, self._keyring, embedder, self.owners)

    async def add(
        self, sql: str, *arguments: Any, entries: Sequence[Entry]
    ) -> list[asyncpg.Record]:
        """Run `sql`, and add those of `entries` that its `added` names and the index lacks."""
        statement, vectors = completed(sql, len(arguments), adds=True), self._vectors
        columns, space_id = columns_of(entries, self._keyring), vectors.space.id if vectors else ""
        rows = await self._database.fetch(statement, *arguments, *columns, space_id)
        if vectors:
            await vectors.embed_written([self._digests.key(entry.id) for entry in entries])
        return rows

    async def remove(self, sql: str, *arguments: Any) -> list[asyncpg.Record]:
        """Run `sql`, and erase the entries that its `removed` names: 500 at most, for time."""
        return await self._database.fetch(completed(sql, len(arguments), adds=False), *arguments)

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
            key: Hit(entry_id, scores[key], self._text(entry_id, sealed), key in search.relevant)
            for key, entry_id, sealed in await self._database.fetch(_HITS, list(scores))
        }
        hits = [found[key] for key in scores if key in found]
        if self._reranker and hits:
            hits = await _rerank(self._reranker, query, hits)
        return hits[:limit]

    def catching_up(self) -> AbstractAsyncContextManager[None]:
        """Enter it only once every one of its `owners` is there."""
        return repeating(self.catch_up, pause=_IDLE_SECONDS)

    async def catch_up(self) -> None:
        """Embed what is due, and then drop the vectors of models that have gone out of use."""
        while self._vectors and await self._vectors.catch_up():
            pass
        await drop_unused_spaces(self._database)

    def _text(self, entry_id: str, sealed: bytes) -> str:
        return self._keyring.open(sealed, entry_id, SEALED_PLACE).decode()


async def _rerank(reranker: Encoder, query: str, hits: Sequence[Hit]) -> list[Hit]:
    judged = [(await reranker.encode((query, hit.text), searching=True))[0] for hit in hits]
    scores = reranked([hit.score for hit in hits], judged)
    rescored = (replace(hit, score=score) for hit, score in zip(hits, scores, strict=True))
    return sorted(rescored, key=lambda hit: -hit.score)


@asynccontextmanager
async def open_index(
    settings: SearchSettings, database: Database, keyring: Keyring, store: Peer
) -> AsyncIterator[Index]:
    reranker = Encoder(settings.rerank_dir, "rerank") if settings.rerank_dir else None
    index = Index(database, keyring, reranker=reranker)

    def use_local_model(directory: Path) -> None:
        index.embed_with(Embedder(LocalModel(Encoder(directory, "embedding")), settings))

    async def await_local_model(directory: Path) -> None:
        while True:
            with suppress(CannotStart):
                return use_local_model(directory)
            await asyncio.sleep(_AWAITING_SECONDS)

    async with AsyncExitStack() as parts:
        if not settings.embeddings:
            pass
        elif settings.embedding_url:
            # Imported here, since an HTTP client is large.
            from backstay.shared.models import ModelClient
            from memory_service.search.endpoint import Endpoint

            client = await parts.enter_async_context(ModelClient())
            endpoint = Endpoint(settings, client, Auditor(store), keyring)
            index.embed_with(Embedder(endpoint, settings))
        elif not settings.embedding_dir:
            log.warning("no embedding model is set, so search goes by words alone")
        elif settings.embedding_awaited:
            parts.callback(asyncio.create_task(await_local_model(settings.embedding_dir)).cancel)
        else:
            use_local_model(settings.embedding_dir)
        yield index
