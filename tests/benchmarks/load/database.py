"""What a workload writes. No connection is kept, since its memory would count as the server's."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import asyncpg

_MARK = """
SELECT pg_database_size(current_database()), (pg_current_wal_lsn() - '0/0')::int8,
    pg_snapshot_xmax(pg_current_snapshot())::text::int8
"""
_TABLES = "SELECT relid::regclass::text FROM pg_stat_user_tables"


class Mark(NamedTuple):
    size_bytes: int
    wal_bytes: int
    transaction: int  # Only one that writes takes a number.


@asynccontextmanager
async def _connected(url):
    connection = await asyncpg.connect(url)
    backend = Path(f"/proc/{connection.get_server_pid()}")
    try:
        yield connection
    finally:
        await connection.close()
    while backend.exists():  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.005)


async def mark(url):
    async with _connected(url) as connection:
        return Mark(*await connection.fetchrow(_MARK))


async def rows_written(url, before, after):
    """Those that were last written between two marks. It reads every table, so it comes last."""
    between = f"xmin::text::int8 BETWEEN {before.transaction} AND {after.transaction - 1}"
    async with _connected(url) as connection:
        tables = [table for (table,) in await connection.fetch(_TABLES)]
        counts = (f"(SELECT count(*) FROM {table} WHERE {between})" for table in tables)
        return await connection.fetchval(f"SELECT {' + '.join(counts)}")
