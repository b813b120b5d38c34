"""Takes the versions that are due, on any replica, and holds each under a lease."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from backstay.errors import BackstayError
from backstay.shared.ids import new_id
from backstay.shared.logs import log
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.tasks import is_outage, repeating
from memory_service.knowledge.versions import COLUMNS, Version

_POLL_SECONDS = 2
_RENEW_SECONDS = 2
_LEASE_END = "now() + interval '8 seconds'"
# Erasures have places of their own, so that no queue of documents holds one up.
_PLACES = {False: 2, True: 1}

_TAKE = f"""
UPDATE memory_service.document_versions AS version
SET due_at = {_LEASE_END}, lease = $2, stalls = stalls + 1
WHERE id = (
    SELECT id FROM memory_service.document_versions WHERE retired = $1 AND due_at <= now()
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
)
RETURNING {COLUMNS}
"""
_RENEW = f"""
UPDATE memory_service.document_versions SET due_at = {_LEASE_END}
WHERE id = $1 AND lease = $2 RETURNING id
"""
_GIVE_BACK = """
UPDATE memory_service.document_versions SET due_at = now(), lease = NULL, stalls = stalls - 1
WHERE id = $1 AND lease = $2
"""


class Jobs:
    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        ingest: Callable[[Version, str], Awaitable[None]],
        erase: Callable[[Version], Awaitable[None]],
    ) -> None:
        self._database = database
        self._keyring = keyring
        self._ingest = ingest
        self._erase = erase
        self._woken = asyncio.Event()
        self._running: dict[asyncio.Task[None], bool] = {}  # Whether each is an erasure.

    def wake(self) -> None:
        self._woken.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with repeating(self._take):
                yield
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)

    async def _take(self) -> None:
        self._woken.clear()
        for retired, places in _PLACES.items():
            while list(self._running.values()).count(retired) < places:
                lease = new_id()
                if not (row := await self._database.fetch_row(_TAKE, retired, lease)):
                    break
                task = asyncio.create_task(
                    self._hold(Version.of(row, self._keyring), lease, retired)
                )
                self._running[task] = retired
                task.add_done_callback(self._ended)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), _POLL_SECONDS)

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self.wake()
        if not task.cancelled() and (error := task.exception()) and not is_outage(error):
            # Its lease runs out, and it is taken again.
            log.error("work on a document failed", exc_info=error)

    async def _hold(self, version: Version, lease: str, retired: bool) -> None:
        work = asyncio.ensure_future(
            self._erase(version) if retired else self._ingest(version, lease)
        )
        try:
            while not (await asyncio.wait([work], timeout=_RENEW_SECONDS))[0]:
                with suppress(BackstayError):  # Each write checks the lease too.
                    if not await self._database.fetch(_RENEW, version.id, lease):
                        return
            work.result()
        except asyncio.CancelledError:  # The replica stops, which is no fault of the document.
            work.cancel()
            with suppress(BackstayError, TimeoutError):
                await asyncio.wait_for(self._database.fetch(_GIVE_BACK, version.id, lease), 1)
            raise
        finally:
            if not (work.done() or work.cancelling()):
                work.cancel()
            await asyncio.wait([work])
