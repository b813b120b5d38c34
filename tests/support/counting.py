"""How much of a table a piece of the store's code reads, for tests of cost that time nothing."""

from contextlib import asynccontextmanager

import asyncpg

from backstay.shared.storage.pooler import PLANNING

_READ_SO_FAR = """
SELECT seq_tup_read + idx_tup_fetch + (
    SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index WHERE indrelid = relid
)
FROM pg_stat_xact_user_tables WHERE relname = $1
"""


class CountingDatabase:
    """`read` is the number of the table's rows and index entries that its statements have met."""

    def __init__(self, connection, table):
        self._connection, self._table = connection, table
        self.read = 0

    async def fetch(self, sql, *arguments):
        async with self._connection.transaction():
            self.read -= await self._connection.fetchval(_READ_SO_FAR, self._table)
            rows = await self._connection.fetch(sql, *arguments)
            self.read += await self._connection.fetchval(_READ_SO_FAR, self._table)
        return rows


@asynccontextmanager
async def counting(url, table):
    connection = await asyncpg.connect(url, server_settings=PLANNING)
    try:
        yield CountingDatabase(connection, table)
    finally:
        await connection.close()
