"""A lease holder's end of a run's log."""

import asyncio

from backstay.agent.v1.events_pb2 import OutputDelta
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Append, Change, Lease, Outcome
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared import tracing
from backstay.shared.store.commits import CommitStream
from backstay.statuses import from_message

# These refuse only the events that are waited for, and leave the lease as it is.
_PASSING = {
    Code.DIRECTORY_STALE,
    Code.BUDGET_EXCEEDED,
    Code.BUDGET_RESERVED,
    Code.BUDGET_UNMEASURABLE,
}


class RunLog:
    """Events commit in the order given. One task at a time may wait in `commit`.

    The store refuses an append when the lease is lost, and every later `commit` then raises.
    """

    patient = True

    def __init__(self, stream: CommitStream, lease: Lease) -> None:
        self.last_sequence = lease.started_sequence
        self.grant = b""  # For the open tool calls, from the newest authorized commit.
        self._stream = stream
        self._lease = lease
        self._version = lease.version
        self._traceparent = tracing.traceparent()
        self._proposed = False
        self._refusal: BackstayError | None = None

        self._events: list[Event] = []
        self._text: list[str] = []
        self._text_step = ""
        self._waiter: _Waiter | None = None
        self._in_flight: tuple[list[Event], _Waiter | None] = ([], None)

    def add_text(self, step_id: str, text: str) -> None:
        """A step's first text leaves at once. The rest may wait for company."""
        first = step_id != self._text_step
        if first:
            self._close_delta()
            self._text_step = step_id
        self._text.append(text)
        self._propose(hurry=first)

    def add(self, *events: Event) -> None:
        """Commit as soon as possible, without waiting for it."""
        self._close_delta()
        self._text_step = ""
        self._events += events
        self._propose(hurry=True)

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
        waiter = self._waiter = _Waiter(events, directory_revision, park)
        await waiter.committed

    def build(self) -> Change | None:
        self._proposed = False
        self._close_delta()
        events, waiter = self._in_flight = self._events, self._waiter
        self._events, self._waiter = [], None
        if self._refusal or not (events or waiter):
            return None
        return Change(
            session_id=self._lease.session_id,
            run_id=self._lease.run_id,
            directory_revision=waiter.directory_revision if waiter else None,
            traceparent=self._traceparent,
            append=Append(
                lease_epoch=self._lease.epoch,
                expected_version=self._version,
                events=[*events, *waiter.events] if waiter else events,
                park=waiter is not None and waiter.park,
            ),
        )

    def settle(self, outcome: Outcome) -> None:
        events, waiter = self._in_flight
        self._in_flight = ([], None)
        error = from_message(outcome.error) if outcome.HasField("error") else None
        if error is None:
            self._version += 1
            self.last_sequence = outcome.last_sequence
            self.grant = outcome.grant or self.grant
        elif error.code in _PASSING:
            self._events[:0] = events
            self._propose(hurry=True)
        else:
            self._refusal = error
            if self._waiter:
                self._waiter.wake(error)
        if waiter:
            waiter.wake(error)

    def _close_delta(self) -> None:
        if self._text:
            delta = OutputDelta(step_id=self._text_step, text="".join(self._text))
            self._events.append(Event(output_delta=delta))
            self._text.clear()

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
