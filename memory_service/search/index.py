"""The index, as its owners see it.

Entries change in the owner's own statement, so neither side is ever without the other. The
statement names the ids in a query called `added` or `removed`, and leaves a place for the index:

    WITH added AS (INSERT INTO notes VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id), {index}
    SELECT id FROM added

The index's own queries are called `new_*`, `old_entries`, `old_postings` and `counted_scopes`.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
import grpc

from backstay.shared.directory import Directory
from backstay.shared.settings import MemoryServiceSettings
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from memory_service.search.entries import Digests, Entry, Hit
from memory_service.search.terms import terms_of
from memory_service.search.writes import SEALED_PLACE, columns_of, completed

_SEARCH = """
SELECT id::text, score, sealed FROM (
    SELECT key, sum(1 / sqrt(holders))::float8 AS score FROM (
        SELECT key, count(*) OVER (PARTITION BY term) AS holders
        FROM memory_service.postings WHERE term = ANY($1)
    ) AS hits GROUP BY key ORDER BY score DESC LIMIT $2
) AS best JOIN memory_service.entries USING (key) ORDER BY score DESC, id DESC
"""
_TEXTS = "SELECT id::text, sealed FROM memory_service.entries WHERE id = ANY($1::uuid[])"


class Index:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring
        self._digests = Digests(keyring)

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
        self, scopes: Sequence[str], query: str, limit: int, *, tenant: str, actor_id: str
    ) -> list[Hit]:
        """The best entries of `scopes`, best first. It sees every write that has returned.

        `tenant` and `actor_id` say who asks, for the audit log. They grant nothing.
        """
        terms = [
            self._digests.term(self._digests.scope(scope), term)
            for scope in scopes
            for term in terms_of(query)
        ]
        rows = await self._database.fetch(_SEARCH, terms, limit)
        return [Hit(row[0], row[1], self._text(row[0], row[2])) for row in rows]

    async def texts(self, ids: Sequence[str]) -> dict[str, str]:
        """By id, for an owner that keeps no copy of its own."""
        return {row[0]: self._text(*row) for row in await self._database.fetch(_TEXTS, ids)}

    async def _write(
        self, sql: str, arguments: Sequence[Any], entries: Sequence[Entry], *, removes: bool
    ) -> list[asyncpg.Record]:
        statement = completed(sql, len(arguments), adds=True, removes=removes)
        columns = columns_of(entries, self._keyring)
        return await self._database.fetch(statement, *arguments, *columns)

    def _text(self, entry_id: str, sealed: bytes) -> str:
        return self._keyring.open(sealed, entry_id, SEALED_PLACE).decode()


@asynccontextmanager
async def open_index(
    settings: MemoryServiceSettings,
    database: Database,
    keyring: Keyring,
    directory: Directory,
    store: grpc.aio.Channel,
) -> AsyncIterator[Index]:
    yield Index(database, keyring)
