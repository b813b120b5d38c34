"""Tells the other store replicas of commits, with NOTIFY outside the write.

A NOTIFY inside the write would take a lock that all commits share. A notice that is lost costs only
time, since feeds poll and workers beat. So does having no way round a pooler to listen on.
"""

import asyncio
import time
from collections.abc import Callable, Iterable

import msgspec

from backstay.errors import BackstayError
from backstay.shared.ids import new_id
from backstay.shared.logs import log
from backstay.shared.secret_names import DIRECT_DATABASE_URL
from backstay.shared.settings import CannotStart
from backstay.shared.storage.connections import CONNECT_SECONDS, one_connection
from backstay.shared.storage.database import Database
from backstay.shared.tasks import Batcher

_CHANNEL = "backstay_commits"
_RUNS_PER_NOTICE = 180  # A payload must be under 8,000 bytes.
_GREETING_SECONDS = 1.0
_DIRECT_MEND = f"With several replicas, set {DIRECT_DATABASE_URL}: a pooler carries no LISTEN."

_NOTIFY = f"SELECT pg_notify('{_CHANNEL}', payload) FROM unnest($1::text[]) AS payload"


class Notice(msgspec.Struct, array_like=True):
    sender: str
    run_ids: list[str] = []
    for_workers: bool = False
    deleted_sessions: list[str] = []


class Notices:
    def __init__(self, database: Database, on_notice: Callable[[Notice], None]) -> None:
        self._database = database
        self._on_notice = on_notice
        self._replica = new_id()
        self._company_until = 0.0
        self._deaf = False
        self._batcher = Batcher(self._send)

    def announce(
        self, run_ids: Iterable[str], *, for_workers: bool, deleted: Iterable[str] = ()
    ) -> None:
        """A replica that has heard no greeting is alone, and saves itself the statement."""
        if time.monotonic() < self._company_until:
            self._batcher.submit(
                Notice(self._replica, [*run_ids], for_workers, [*deleted])
            ).cancel()

    async def listen(self) -> None:
        """One connection's life."""
        url = self._database.listen_url
        if url is None:
            log.info("replicas learn of commits by polling", extra={"mend": _DIRECT_MEND})
            await asyncio.Event().wait()
            return
        try:
            async with one_connection(url, "the address for notices", patience=0) as connection:
                async with asyncio.timeout(CONNECT_SECONDS):
                    await connection.add_listener(_CHANNEL, self._receive)
                self._deaf = False
                while True:
                    # A dead connection is silent until it is used.
                    await connection.execute("SELECT", timeout=CONNECT_SECONDS)
                    self._batcher.submit(Notice(self._replica)).cancel()
                    await asyncio.sleep(_GREETING_SECONDS)
        except (BackstayError, CannotStart) as problem:
            if not self._deaf:
                log.warning("notices have stopped", extra={"cause": problem.args[-1]})
            self._deaf = True

    def _receive(self, _connection: object, _pid: int, _channel: str, payload: object) -> None:
        notice = msgspec.json.decode(str(payload), type=Notice)
        if notice.sender != self._replica:
            self._company_until = time.monotonic() + 5 * _GREETING_SECONDS
            self._on_notice(notice)

    async def _send(self, notices: list[Notice]) -> list[None]:
        run_ids = list({run_id for notice in notices for run_id in notice.run_ids})
        for_workers = any(notice.for_workers for notice in notices)
        merged = [
            Notice(self._replica, run_ids[start : start + _RUNS_PER_NOTICE], for_workers)
            for start in range(0, len(run_ids) or 1, _RUNS_PER_NOTICE)
        ]
        merged += [
            Notice(self._replica, deleted_sessions=[session_id])
            for notice in notices
            for session_id in notice.deleted_sessions
        ]
        await self._database.fetch(_NOTIFY, [msgspec.json.encode(each).decode() for each in merged])
        return [None] * len(notices)
