"""A pool of connections, whose failures to reach PostgreSQL become one retryable error."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import asyncpg

from backstay.errors import BackstayError, Code
from backstay.shared.logs import log
from backstay.shared.storage import pooler
from backstay.shared.storage.connections import (
    CLIENT_ERRORS,
    CONNECT_SECONDS,
    OUTAGES,
    cause_of,
    one_connection,
)
from backstay.shared.tasks import spawn

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

    Pooled = PoolConnectionProxy[asyncpg.Record]

POOL_SIZE = 8
# For the whole of a query: the wait for a connection, its opening, and the statement.
QUERY_SECONDS = 8.0
_CANCEL_SECONDS = 1.0
_SPARE_SECONDS = 20.0  # How long a connection that a burst opened is kept unused.


class Database:
    def __init__(
        self,
        pool: "asyncpg.Pool[asyncpg.Record]",
        listen_url: str | None,
        for_commits: "Database | None" = None,
    ) -> None:
        # One connection, which slow reads cannot take, and which alone keeps the many large plans.
        self.for_commits = for_commits or self
        self.listen_url = listen_url  # None if there is no way round a pooler.
        self._pool = pool
        self._reachable = True

    async def fetch(self, sql: str, *arguments: Any) -> list[asyncpg.Record]:
        connection = None
        try:
            async with asyncio.timeout(QUERY_SECONDS):
                connection = await self._pool.acquire()
                rows = await connection.fetch(sql, *arguments)
                used, connection = connection, None  # It must be given back only once.
                await self._pool.release(used)
        except BaseException as error:
            outage = _is_outage(error, connection)
            if connection is not None:
                if outage:
                    # After a failover, the others would still point at the old primary.
                    await self._pool.expire_connections()
                spawn(self._give_back(connection, error))
            if not outage:
                raise
            if self._reachable:
                log.warning("PostgreSQL is away", extra={"cause": cause_of(error)})
            self._reachable = False
            raise BackstayError(Code.RUNTIME_UNAVAILABLE, "The database did not answer.") from None
        if not self._reachable:
            log.info("PostgreSQL is back")
        self._reachable = True
        return rows

    async def fetch_row(self, sql: str, *arguments: Any) -> asyncpg.Record | None:
        rows = await self.fetch(sql, *arguments)
        return rows[0] if rows else None

    async def _give_back(self, connection: "Pooled", error: BaseException) -> None:
        """Apart from the caller, who must not wait for a frozen server to confirm a cancel."""
        cancelling = isinstance(error, TimeoutError | asyncio.CancelledError)
        with suppress(*OUTAGES, *CLIENT_ERRORS):  # The pool has then closed the connection.
            if not (cancelling or getattr(error, "severity", None)):
                # The server knows nothing of this error, and may be left inside a transaction,
                # whose start would be the next statement's `now()`.
                connection.terminate()
            await self._pool.release(connection, timeout=_CANCEL_SECONDS)


def _is_outage(error: BaseException, connection: "Pooled | None") -> bool:
    """Callers retry an outage for ever, so a mistake in a statement must never pass for one."""
    if connection is None:  # A changed password, too, is no fault of the work that waits.
        return isinstance(error, Exception)
    if not isinstance(error, CLIENT_ERRORS):
        return isinstance(error, OUTAGES)
    try:
        return connection.is_closed()
    except asyncpg.InterfaceError:  # The pool has already taken a lost connection back.
        return True


@asynccontextmanager
async def open_database(
    url: str, service: str, direct_url: str | None = None
) -> AsyncIterator[Database]:
    async with one_connection(url) as connection:
        pooled = await pooler.is_pooled(connection)
        if pooled:
            await pooler.require_planning(connection)
        prepares = not pooled or await pooler.keeps_prepared_statements(connection)
    if pooled:
        log.info("behind a pooler", extra={"prepared_statements": prepares})
    planning = {} if pooled else pooler.PLANNING
    new_pool = partial(
        asyncpg.create_pool,
        url,
        min_size=0,
        timeout=CONNECT_SECONDS,
        command_timeout=QUERY_SECONDS,  # For the pool's own closing of connections.
        statement_cache_size=100 if prepares else 0,
        server_settings={"application_name": f"backstay {service}", **planning},
        reset=_keep_as_it_is,
    )
    pool = await new_pool(max_size=POOL_SIZE, max_inactive_connection_lifetime=_SPARE_SECONDS)
    single = await new_pool(max_size=1)
    try:
        yield Database(pool, direct_url or (None if pooled else url), Database(single, None))
    finally:
        pool.terminate()
        single.terminate()


async def _keep_as_it_is(connection: object) -> None:
    """No statement leaves state behind, so a connection needs no round trip to reset it."""
