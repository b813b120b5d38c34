"""StoreService, and the background work that keeps its parts in step."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from backstay.internal.store.v1 import store_pb2 as messages
from backstay.shared.directory import Directory
from backstay.shared.settings import SessionStoreSettings
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.tasks import repeating
from session_store.audit.log import AuditLog
from session_store.background.announcements import Announcements
from session_store.background.schedules import ScheduleStoreServicer
from session_store.background.webhooks import WebhookStoreServicer
from session_store.feed import Feed
from session_store.follow import follow
from session_store.grants import Grants
from session_store.ledger.state import Ledger
from session_store.log import NOT_OF_CONVERSATIONS, Log
from session_store.measures import measure_backlog
from session_store.notices import Notice, Notices
from session_store.recent import Recent
from session_store.retention import Retention
from session_store.rows import Rows
from session_store.run_lists import find_runs
from session_store.runs import read_result, read_run
from session_store.sessions.closer import Closer
from session_store.sessions.servicer import SessionStoreServicer
from session_store.sweep import overdue_changes
from session_store.tables import Codec
from session_store.work_items import find_work_items, read_work_item
from session_store.workers import Workers
from session_store.writer import Writer


class StoreServicer:
    def __init__(
        self,
        settings: SessionStoreSettings,
        database: Database,
        keyring: Keyring,
        directory: Directory,
        audit_log: AuditLog,
        grants: Grants,
    ) -> None:
        self._database = database
        self._codec = Codec(keyring)
        self._log = Log(database, keyring)
        self._feed = Feed(database, self._codec, self._log, directory)
        self._workers = Workers(database)
        self._notices = Notices(database, self._on_notice)
        rows = Rows(
            database, keyring, audit_log.commits, settings.max_queued_runs, Announcements(directory)
        )
        self._writer = Writer(
            rows, Recent(keyring), grants, self._workers.trust_lapses, self._on_commit
        )
        self._retention = Retention(
            database,
            deltas=timedelta(days=settings.keep_deltas_days),
            runs=timedelta(days=settings.keep_runs_days),
            on_removal=self._on_removal,
        )
        self.closer = Closer(database, self._codec, self._writer)
        self.sessions = SessionStoreServicer(database, keyring, audit_log, self.closer)
        self.schedules = ScheduleStoreServicer(database, audit_log, self._writer)
        self.webhooks = WebhookStoreServicer(database, audit_log)
        self._nudges: set[asyncio.Event] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["StoreServicer"]:
        async with (
            repeating(self._notices.listen, pause=0.25),
            repeating(self._feed.poll, pause=0.5),
            repeating(self._feed.turn_away_the_revoked, pause=0.5),
            repeating(self._sweep, pause=0.25),
            repeating(self.closer.eraser.catch_up, pause=1),
            repeating(self._workers.forget_the_long_dead, pause=600),
            repeating(self.webhooks.give_up_on_the_old, pause=600),
            repeating(lambda: measure_backlog(self._database), pause=5),
            repeating(self._retention.remove_what_is_old, pause=self._retention.pause_seconds),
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
        run = await read_run(self._database, self._codec, request.run_id)
        return messages.ReadRunResponse(
            run=run.describe(),
            tenant=run.tenant,
            actor_id=run.actor_id,
            result=await read_result(self._log, run)
            if request.with_result and run.ended_at
            else None,
        )

    async def find_runs(self, request: messages.FindRunsRequest) -> messages.FindRunsResponse:
        page = await find_runs(self._database, self._codec, request.tenant, request.wanted)
        return messages.FindRunsResponse(page=page)

    async def read_session(
        self, request: messages.ReadSessionRequest
    ) -> messages.ReadSessionResponse:
        events, more = await self._log.read(
            request.session_id, after=request.after, without=NOT_OF_CONVERSATIONS
        )
        return messages.ReadSessionResponse(events=events, last=not more)

    async def read_work_item(
        self, request: messages.ReadWorkItemRequest
    ) -> messages.ReadWorkItemResponse:
        return await read_work_item(self._database, self._codec, request.work_item_id)

    async def find_work_items(
        self, request: messages.FindWorkItemsRequest
    ) -> messages.FindWorkItemsResponse:
        return await find_work_items(self._database, self._codec, request)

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
        overdue = await overdue_changes(self._database, self._workers.trust_lapses())
        self._workers.note_contact()
        if overdue:
            await self._writer.commit(overdue)

    def _on_commit(self, ledger: Ledger) -> None:
        self._feed.committed(ledger.additions.values())
        deleted = {session.id for session in ledger.closed_sessions if session.is_gone}
        self._feed.forget_sessions(deleted)
        if ledger.has_news_for_workers:
            self._nudge_workers()
        self._notices.announce(
            ledger.additions,
            for_workers=ledger.has_news_for_workers,
            deleted=deleted,
        )

    def _on_removal(self, run_ids: list[str]) -> None:
        self._feed.forget(run_ids)
        self._notices.announce(run_ids, for_workers=False)

    def _on_notice(self, notice: Notice) -> None:
        self._feed.forget(notice.run_ids)
        self._feed.forget_sessions(notice.deleted_sessions)
        if notice.for_workers:
            self._nudge_workers()

    def _nudge_workers(self) -> None:
        for nudged in self._nudges:
            nudged.set()
