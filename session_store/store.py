"""StoreService, and the background work that keeps its parts in step."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager

from backstay.internal.store.v1 import store_pb2 as messages
from backstay.shared.directory import Directory
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.tasks import repeating
from session_store.deadlines import expire_overdue_runs
from session_store.feed import Feed
from session_store.follow import follow
from session_store.ledger.state import Ledger
from session_store.log import Log
from session_store.notices import Notice, Notices
from session_store.rows import Rows
from session_store.runs import read_result, read_run
from session_store.workers import Workers
from session_store.writer import Writer


class StoreServicer:
    def __init__(self, database: Database, keyring: Keyring, directory: Directory) -> None:
        self._database = database
        self._log = Log(database, keyring)
        self._feed = Feed(database, self._log, directory)
        self._workers = Workers(database)
        self._notices = Notices(database, self._on_notice)
        self._writer = Writer(Rows(database, keyring), self._workers.trust_lapses, self._on_commit)
        self._nudges: set[asyncio.Event] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["StoreServicer"]:
        async with (
            repeating(self._notices.listen, pause=0.25),
            repeating(self._feed.poll, pause=0.5),
            repeating(self._sweep, pause=0.25),
            repeating(self._workers.forget_the_long_dead, pause=600),
        ):
            yield self

    async def commit(
        self, requests: AsyncIterable[messages.CommitRequest]
    ) -> AsyncIterator[messages.CommitResponse]:
        async for request in requests:
            yield messages.CommitResponse(outcomes=await self._writer.commit(request.changes))

    def follow(
        self, requests: AsyncIterable[messages.FollowRequest]
    ) -> AsyncIterator[messages.FollowResponse]:
        return follow(self._feed, requests)

    async def read_run(self, request: messages.ReadRunRequest) -> messages.ReadRunResponse:
        run = await read_run(self._database, request.run_id)
        return messages.ReadRunResponse(
            run=run.describe(),
            tenant=run.tenant,
            actor_id=run.actor_id,
            result=await read_result(self._log, run)
            if request.with_result and run.ended_at
            else None,
        )

    async def read_session(
        self, request: messages.ReadSessionRequest
    ) -> messages.ReadSessionResponse:
        events, more = await self._log.read(
            request.session_id, after=request.after, without=["output_delta", "usage_reported"]
        )
        return messages.ReadSessionResponse(events=events, last=not more)

    async def heartbeat(self, request: messages.HeartbeatRequest) -> messages.HeartbeatResponse:
        answer = await self._workers.beat(request)
        if request.state == messages.WORKER_STATE_LEAVING:
            self._nudge_workers()
            self._notices.announce((), for_workers=True)
        return answer

    async def watch_nudges(
        self, _: messages.WatchNudgesRequest
    ) -> AsyncIterator[messages.WatchNudgesResponse]:
        nudged = asyncio.Event()
        self._nudges.add(nudged)
        try:
            while True:
                yield messages.WatchNudgesResponse()
                await nudged.wait()
                nudged.clear()
        finally:
            self._nudges.remove(nudged)

    async def _sweep(self) -> None:
        await expire_overdue_runs(self._database, self._writer)
        self._workers.note_contact()

    def _on_commit(self, ledger: Ledger) -> None:
        self._feed.committed(ledger.additions.values())
        if ledger.has_news_for_workers:
            self._nudge_workers()
        self._notices.announce(ledger.additions, for_workers=ledger.has_news_for_workers)

    def _on_notice(self, notice: Notice) -> None:
        self._feed.committed_elsewhere(notice.run_ids)
        if notice.for_workers:
            self._nudge_workers()

    def _nudge_workers(self) -> None:
        for nudged in self._nudges:
            nudged.set()
