"""Answers subscribers' reads: from memory when they keep up, and from the log when they do not."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakValueDictionary

from cachetools import LRUCache

from backstay.agent.v1.events_pb2 import RunCancelled, RunEvent
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.store_pb2 import Page, Read
from backstay.shared.credential import Credential
from backstay.shared.directory import Directory
from backstay.shared.guard import READ_RUNS, Guard
from backstay.shared.ids import not_found
from backstay.shared.limits import MIB
from backstay.shared.storage.database import Database
from session_store.ledger.closing import DELETION
from session_store.ledger.records import Run, Status
from session_store.ledger.state import Addition
from session_store.log import NOT_FOR_CALLERS, Log, as_callers_see
from session_store.runs import find_run
from session_store.sessions.lineage import END
from session_store.tables import Codec

_ALL_TAILS_BYTES = 2 * MIB
_ONE_TAIL_BYTES = 16 * 1024
_EVENT_OVERHEAD_BYTES = 800
# Another replica may have deleted a tail's session since, and its notice may be lost.
_TRUSTED_SECONDS = 1.0
# A page for each quick step of a workflow would cost half as much again as the step.
_LINGER_SECONDS = 0.02
_MAY_LINGER = {"node_started", "node_ended", "tool_requested", "tool_completed"}

_IS_KEPT = "SELECT coalesce(expired_through, 0) <= $2 FROM session_store.runs WHERE id = $1"
_LAST_SEQUENCES = "SELECT id::text, last_sequence FROM session_store.runs WHERE id = ANY($1)"


@dataclass(slots=True)
class _Tail:
    """Every visible event of a run with a sequence above `after` and up to `through`."""

    run: Run
    after: int
    through: int
    events: list[RunEvent]
    size: int = 0
    expired: bool = False
    deleted: bool = False
    lingers_after: int = END  # The events after this may wait for company.
    made_at: float = field(default_factory=time.monotonic)

    def answers(self, after: int) -> bool:
        has_more = bool(self.events) and self.events[-1].sequence > after
        is_stale = has_more and time.monotonic() - self.made_at > _TRUSTED_SECONDS
        return self.after <= after <= self.through and not is_stale


class _News(asyncio.Event):
    """Set when a run has gone past the sequence that its waiting readers have seen."""

    seen: int = 0
    lingering: bool = False  # A timer will set it.
    only_of_ending: bool = True  # None of its readers wants anything else.


class Feed:
    def __init__(self, database: Database, codec: Codec, log: Log, directory: Directory) -> None:
        self._database = database
        self._codec = codec
        self._log = log
        self._directory = directory
        self._tails: LRUCache[str, _Tail] = LRUCache(_ALL_TAILS_BYTES, lambda tail: tail.size)
        self._news: WeakValueDictionary[str, _News] = WeakValueDictionary()
        self._waiting: dict[Callable[[Guard], None], str] = {}
        self._reading: dict[tuple[_News, int, bool], asyncio.Task[_Tail]] = {}

    async def answer(self, read: Read) -> Page:
        credential = Credential(read.token_hash, read.oidc_token, read.subject, read.expires_at)
        await self._directory.verify(credential)
        may_linger, after = True, read.after
        while True:
            # Taken before looking, so that a commit in between is not missed.
            news = self._news.get(read.run_id) or self._news.setdefault(read.run_id, _News())
            news.only_of_ending &= read.ending_only
            tail = self._tails.get(read.run_id)
            if tail and read.ending_only:
                after = max(read.after, _before_ending(tail.run))
            if tail is None or not tail.answers(after):
                await self._directory.authenticate(credential)
                tail = await self._read_together(news, read)
                after = tail.after
            run = tail.run
            require_reader = partial(_require_reader, credential, run)
            await self._directory.judge(require_reader)
            if tail.deleted:
                return _page_of_the_deleted(read, run)
            if read.after > run.last_sequence:
                raise BackstayError(Code.INVALID_INPUT, "The cursor is past the run's last event.")
            if tail.expired:
                message = "Retention has removed text after this cursor. The run's result is kept."
                raise BackstayError(Code.CURSOR_EXPIRED, message)

            events = [event for event in tail.events if event.sequence > after]
            last = run.ended_at is not None and tail.through == run.last_sequence
            lingers = may_linger and after >= tail.lingers_after
            if (events and not lingers) or last or not read.wait:
                return Page(read_id=read.read_id, events=events, last=last)
            if events:
                may_linger = False
                self._linger(run.id, news)
            news.seen = tail.through
            self._waiting[require_reader] = read.run_id
            try:
                await news.wait()
            finally:
                del self._waiting[require_reader]

    def committed(self, additions: Iterable[Addition]) -> None:
        """Take in what this replica has just committed."""
        # Events that a reader has had must not crowd out those that others have yet to be sent.
        share = min(_ONE_TAIL_BYTES, _ALL_TAILS_BYTES // (4 * len(self._news) + 1))
        for addition in additions:
            run, news = addition.run, self._news.get(addition.run.id)
            if news and news.only_of_ending and not run.ended_at:
                last = run.last_sequence
                self._tails[run.id] = _Tail(run, last, last, [], _EVENT_OVERHEAD_BYTES)
                continue
            events = as_callers_see(addition.events)
            size = sum(event.ByteSize() + _EVENT_OVERHEAD_BYTES for event in events)
            tail = _Tail(run, addition.after, run.last_sequence, events, size)
            routine = run.open_work.nodes and all(
                event.WhichOneof("kind") in _MAY_LINGER for event in events
            )
            held = news and news.lingering
            room = share if news and news.seen == tail.after else _ONE_TAIL_BYTES
            earlier = self._tails.pop(run.id, None)
            if routine:
                tail.lingers_after = tail.after
            if not (earlier and earlier.through == tail.after):
                tail.size += _EVENT_OVERHEAD_BYTES
            elif held or earlier.size < room:
                if routine:
                    tail.lingers_after = min(earlier.lingers_after, tail.after)
                tail.after, tail.events = earlier.after, earlier.events + events
                tail.size += earlier.size
            else:
                # A reader's cursor stays at the last event that it could see.
                tail.after = earlier.events[-1].sequence if earlier.events else earlier.after
                tail.size += _EVENT_OVERHEAD_BYTES
            if tail.size < MIB // 2:
                self._tails[run.id] = tail
            if events and not (routine and held):
                self._wake(run.id)

    def forget(self, run_ids: Iterable[str]) -> None:
        """These runs were changed behind this replica's back, so their readers go to the log."""
        for run_id in run_ids:
            self._tails.pop(run_id, None)
            self._wake(run_id)

    def forget_sessions(self, session_ids: Collection[str]) -> None:
        if session_ids:
            self._reading.clear()
            tails = self._tails.items()
            self.forget([run_id for run_id, tail in tails if tail.run.session_id in session_ids])

    async def poll(self) -> None:
        """Catches the commits of other replicas whose notice was lost."""
        if awaited := dict(self._news):
            rows = await self._database.fetch(_LAST_SEQUENCES, list(awaited))
            last_sequences = {row[0]: row[1] for row in rows}
            for run_id, news in awaited.items():
                tail = self._tails.get(run_id)
                last = last_sequences.get(run_id, END)  # A run that is gone is news too.
                if last > max(news.seen, tail.through if tail else 0):
                    self.forget([run_id])

    async def turn_away_the_revoked(self) -> None:
        """A reader who waits for an idle run would otherwise be judged only at its next event."""
        if self._waiting:
            guard = await self._directory.refresh()
            for require_reader, run_id in self._waiting.items():
                try:
                    require_reader(guard)
                except BackstayError:
                    self._wake(run_id)

    def _linger(self, run_id: str, news: _News) -> None:
        if not news.lingering:
            news.lingering = True
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._wake, run_id)

    def _wake(self, run_id: str) -> None:
        if news := self._news.pop(run_id, None):
            news.set()

    def _read_together(self, news: _News, read: Read) -> asyncio.Future[_Tail]:
        """A run's subscribers fall behind together. After news, nobody joins an earlier read."""
        key = news, read.after, read.ending_only

        def done(task: asyncio.Task[_Tail]) -> None:
            self._reading.pop(key, None)
            if not task.cancelled():
                task.exception()  # Its readers may all have left.

        if key not in self._reading:
            self._reading[key] = asyncio.create_task(self._read_tail(read))
            self._reading[key].add_done_callback(done)
        return asyncio.shield(self._reading[key])

    async def _read_tail(self, read: Read) -> _Tail:
        run, deleted = await find_run(self._database, self._codec, run_id := read.run_id)
        after = max(read.after, _before_ending(run)) if read.ending_only else read.after
        if deleted or after >= run.last_sequence:
            return _Tail(run, after, run.last_sequence, [], deleted=deleted)
        through = max(after, run.first_sequence - 1)
        visible: list[RunEvent] = []
        # An answer that callers do not see may fill a page, and only an event moves a cursor.
        while not visible and through < run.last_sequence:
            events, more = await self._log.read(
                run.session_id,
                after=through,
                through=run.last_sequence,
                run_id=run_id,
                without=NOT_FOR_CALLERS,
            )
            through = events[-1].sequence if more else run.last_sequence
            visible = as_callers_see(events)
        # Asked after the page was read, or retention could empty it in between.
        kept = await self._database.fetch_row(_IS_KEPT, run_id, after)
        return _Tail(run, after, through, visible, expired=not (kept and kept[0]))


def _before_ending(run: Run) -> int:
    """The cursor after which a run has no event but its terminal one."""
    return run.last_sequence - bool(run.ended_at)


def _page_of_the_deleted(read: Read, run: Run) -> Page:
    """A stream that was open gets its ending. To anyone else the run is gone."""
    if not (read.wait and run.status == Status.CANCELLED):
        raise not_found("run")
    ending = RunEvent(
        run_id=run.id, sequence=run.last_sequence, run_cancelled=RunCancelled(reason=DELETION)
    )
    return Page(read_id=read.read_id, events=[ending], last=True)


def _require_reader(credential: Credential, run: Run, guard: Guard) -> None:
    guard.require_run(guard.authenticate(credential), run.tenant, run.actor_id, READ_RUNS)
