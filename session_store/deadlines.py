"""Ends runs whose time is up, whether or not anyone holds them."""

from backstay.internal.store.v1.changes_pb2 import Change, Expire
from backstay.shared.storage.database import Database
from session_store.writer import Writer

_OVERDUE = """
SELECT session_id::text, id::text FROM session_store.runs
WHERE status = 'running' AND deadline <= now() LIMIT 500
"""


async def expire_overdue_runs(database: Database, writer: Writer) -> None:
    if overdue := await database.fetch(_OVERDUE):
        await writer.commit(
            [Change(session_id=row[0], run_id=row[1], expire=Expire()) for row in overdue]
        )
