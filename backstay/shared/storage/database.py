"""A pool of connections, whose failures to reach PostgreSQL become one retryable error."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import asyncpg

from backstay.errors import BackstayError, Code
from backstay.shared.logs import log
from backstay.shared.settings import CannotStart

T = TypeVar("T")

QUERY_SECONDS = 8.0

OUTAGES = (
    OSError,  # Timeouts too.
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
)

# Every statement is written for one index. Left alone, PostgreSQL either plans each execution
# anew, or keeps a plan made for an empty table and scans it as it grows.
_PLANNING = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
}


class Database:
    def __init__(self, url: str, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self.url = url
        self._pool = pool
        self._reachable = True

    async def fetch(self, sql: str, *arguments: Any) -> list[asyncpg.Record]:
        return await self._guarded(self._pool.fetch(sql, *arguments))

    async def fetch_row(self, sql: str, *arguments: Any) -> asyncpg.Record | None:
        return await self._guarded(self._pool.fetchrow(sql, *arguments))

    async def _guarded(self, query: Awaitable[T]) -> T:
        try:
            result = await query
        except OUTAGES as error:
            if self._reachable:
                log.warning("PostgreSQL is away", extra={"cause": type(error).__name__})
            self._reachable = False
            # After a failover, the others would still point at the old primary.
            await self._pool.expire_connections()
            raise BackstayError(Code.RUNTIME_UNAVAILABLE, "The database did not answer.") from None
        if not self._reachable:
            log.info("PostgreSQL is back")
        self._reachable = True
        return result


@asynccontextmanager
async def open_database(url: str, service: str) -> AsyncIterator[Database]:
    pool = await asyncpg.create_pool(
        url,
        min_size=0,
        max_size=8,
        timeout=3,
        command_timeout=QUERY_SECONDS,
        server_settings={"application_name": f"backstay {service}", **_PLANNING},
        reset=_keep_as_it_is,
    )
    try:
        yield Database(url, pool)
    finally:
        pool.terminate()


async def _keep_as_it_is(connection: object) -> None:
    """No statement leaves state behind, so a connection needs no round trip to reset it."""


@asynccontextmanager
async def one_connection(url: str) -> AsyncIterator["asyncpg.Connection[asyncpg.Record]"]:
    """For start-up: waits a while for a server that is starting too, then says what is wrong."""
    deadline = asyncio.get_running_loop().time() + 15
    while True:
        try:
            connection = await asyncpg.connect(url, timeout=5, statement_cache_size=0)
            break
        except ValueError:
            raise CannotStart("DATABASE_URL is not a PostgreSQL URL.") from None
        except OUTAGES as error:
            if asyncio.get_running_loop().time() > deadline:
                problem = f"Cannot reach PostgreSQL at DATABASE_URL: {error or 'it timed out'}"
                raise BackstayError(Code.RUNTIME_UNAVAILABLE, problem) from None
            await asyncio.sleep(0.25)
        except asyncpg.PostgresError as error:
            raise CannotStart(f"PostgreSQL refused DATABASE_URL: {error}") from None
    try:
        yield connection
    finally:
        connection.terminate()
