"""A lease holder's end of a run's log."""

import asyncio
from collections.abc import Callable
from itertools import accumulate

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Append, Change, Lease, Outcome
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared import tracing
from backstay.shared.limits import MIB
from backstay.shared.store.commits import CommitStream
from backstay.statuses import from_message

# These refuse only the events that are waited for, and leave the lease as it is.
_PASSING = {
    Code.DIRECTORY_STALE,
    Code.STEERED,
    Code.BUDGET_EXCEEDED,
    Code.BUDGET_RESERVED,
    Code.BUDGET_UNMEASURABLE,
}
_APPEND_BYTES = 4 * MIB
_FEW_EVENTS = 16  # These fit a message, however large each is.


class RunLog:
    """Each task's events commit in the order given, and tasks that wait together share a commit.

    The store refuses an append when the lease is lost, and every later `commit` then raises.
    """

    patient = True

    def __init__(self, stream: CommitStream, lease: Lease, *, foreseen: bool = False) -> None:
        self.last_sequence = lease.started_sequence
        self.grant = b""  # For the open tool calls, from the newest authorized commit.
        self.news = 0  # The sequence of the newest WaitEnded that the store has spoken of.
        self.on_news: Callable[[], None] | None = None
        self.heard_through = 0  # How far the engine has acted on those.
        self.rest_seconds = 0.0  # Set to park for a time, and not until there is news.
        self.can_move = True  # Another replica could carry the run on from here.
        self._stream = stream
        self._addressed = Change(
            session_id=lease.session_id,
            run_id=lease.run_id,
            traceparent=tracing.traceparent(),
            append=Append(lease_epoch=lease.epoch),
        )
        self._version = lease.version
        self._foreseen_history = lease.history_through if foreseen else None
        self._proposed = False
        self._refusal: BackstayError | None = None

        self._events: list[Event] = []
        self._texts: dict[str, list[str]] = {}
        self._speaking: set[str] = set()
        self._waiters: list[_Waiter] = []
        self._in_flight: tuple[list[Event], list[_Waiter]] = ([], [])

    def add_text(self, step_id: str, text: str) -> None:
        """A step's first text leaves at once. The rest may wait for company."""
        self._texts.setdefault(step_id, []).append(text)
        self._propose(hurry=step_id not in self._speaking)
        self._speaking.add(step_id)

    def add(self, *events: Event, hurry: bool = True) -> None:
        """Commit without waiting for it: as soon as possible, or else with what comes next."""
        self._close_deltas()
        self._speaking.clear()
        self._events += events
        self._propose(hurry=hurry)

    def hear(self, news: int) -> None:
        if news > self.news:
            self.news = news
            if self.on_news:
                self.on_news()

    async def commit(
        self, *events: Event, directory_revision: int | None = None, park: bool = False
    ) -> None:
        """Wait until these, and all before them, have committed.

        Raises DIRECTORY_STALE when the revision is out of date, or a budget's refusal: these are
        dropped, and the events before them still commit.
        """
        if self._refusal:
            raise self._refusal
        self.add()
        self._waiters.append(waiter := _Waiter(events, directory_revision, park))
        await waiter.committed

    def build(self) -> Change | None:
        self._proposed = False
        if self._refusal:
            return None
        self._close_deltas()
        events, waiters = self._in_flight = self._take()
        if not (events or waiters):
            return None
        # Filled in place, since a constructor copies each message that is nested in it.
        change = Change()
        change.CopyFrom(self._addressed)
        append = change.append
        append.expected_version = self._version
        append.events.extend(events)
        if self.rest_seconds:
            append.rest_seconds = self.rest_seconds
        if not self._version and self._foreseen_history is not None:
            append.foreseen_history = self._foreseen_history
        if waiters and (revision := _oldest_revision(waiters)) is not None:
            change.directory_revision = revision
        for waiter in waiters:
            append.events.extend(waiter.events)
            if waiter.park:
                append.park, append.heard_through = True, self.heard_through
        return change

    def settle(self, outcome: Outcome) -> None:
        events, waiters = self._in_flight
        self._in_flight = ([], [])
        error = from_message(outcome.error) if outcome.HasField("error") else None
        if error is None:
            self._version += 1
            self.last_sequence = outcome.last_sequence
            self.grant = outcome.grant or self.grant
            self.hear(outcome.news)
        elif error.code in _PASSING:
            self._events[:0] = events
            waiters = self._refused_among(waiters, error)
        else:
            self._refusal = error
            waiters += self._waiters
        for waiter in waiters:
            waiter.wake(error)
        if not self._proposed and not self._refusal and (self._events or self._waiters):
            self._propose(hurry=True)

    def _take(self) -> tuple[list[Event], list["_Waiter"]]:
        events = self._events
        if len(events) > _FEW_EVENTS:
            sizes = accumulate(event.ByteSize() for event in events)
            count = 1 + sum(size < _APPEND_BYTES for size in sizes)
            if count < len(events):
                self._events = events[count:]
                return events[:count], []
        # What needed authority was to be acted on, by a task that has gone since.
        waiters = [
            waiter
            for waiter in self._waiters
            if waiter.directory_revision is None or not waiter.committed.cancelled()
        ]
        count = 1 if waiters and waiters[0].alone else len(waiters)
        self._events, self._waiters = [], waiters[count:]
        return events, waiters[:count]

    def _refused_among(self, waiters: list["_Waiter"], error: BackstayError) -> list["_Waiter"]:
        """The others are sent again. A budget's refusal does not say whom it means."""
        if len(waiters) == 1:
            return waiters
        if error.code == Code.DIRECTORY_STALE:
            oldest = _oldest_revision(waiters)
            self._waiters[:0] = [each for each in waiters if each.directory_revision != oldest]
            return [each for each in waiters if each.directory_revision == oldest]
        for waiter in waiters:
            waiter.alone = True
        self._waiters[:0] = waiters
        return []

    def _close_deltas(self) -> None:
        for step_id, parts in self._texts.items():
            self._events.append(event := Event())
            delta = event.output_delta
            delta.step_id, delta.text = step_id, "".join(parts)
        self._texts.clear()

    def _propose(self, *, hurry: bool) -> None:
        if not self._proposed:
            self._proposed = True
            self._stream.propose(self)
        if hurry:
            self._stream.hurry()


class _Waiter:
    def __init__(
        self, events: tuple[Event, ...], directory_revision: int | None, park: bool
    ) -> None:
        self.park = park
        self.alone = False
        self.events = events
        self.directory_revision = directory_revision
        self.committed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def wake(self, error: BackstayError | None) -> None:
        if self.committed.done():
            return
        if error:
            self.committed.set_exception(error)
        else:
            self.committed.set_result(None)


def _oldest_revision(waiters: list[_Waiter]) -> int | None:
    revisions = (waiter.directory_revision for waiter in waiters)
    return min((each for each in revisions if each is not None), default=None)
