"""Events as they are stored, and as callers see them."""

from collections.abc import AsyncGenerator, Collection
from typing import Any

from backstay.agent.v1 import events_pb2
from backstay.agent.v1.events_pb2 import RunEvent
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.limits import MIB
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.store.unknown_events import unknown_event
from session_store.sessions.lineage import END, first_event, lineage

ALL_KINDS = frozenset(field.name for field in Event.DESCRIPTOR.oneofs_by_name["kind"].fields)
_PUBLIC_KINDS = frozenset(field.name for field in RunEvent.DESCRIPTOR.oneofs_by_name["kind"].fields)
NOT_FOR_CALLERS = ALL_KINDS - _PUBLIC_KINDS - {"model_responded"}
NOT_OF_CONVERSATIONS = ("output_delta", "usage_reported", "team_posted")

_PAGE_EVENTS = 1000
_PAGE_BYTES = MIB // 2


def _page_of(candidates: str) -> str:
    """A page ends with the event that takes it past its size. The last column says if it did."""
    return f"""
    SELECT session_id::text, sequence, run_id::text, kind, sealed,
        before + size >= {_PAGE_BYTES} OR place = {_PAGE_EVENTS}
    FROM (
        SELECT *, sum(size) OVER page - size AS before, row_number() OVER page AS place
        FROM ({candidates}) AS candidates
        WINDOW page AS (ORDER BY sequence)
    ) AS measured
    WHERE before < {_PAGE_BYTES}
    ORDER BY sequence
    """


def _events_of(owner: str) -> str:
    return f"""
    SELECT session_id, sequence, run_id, kind, sealed, octet_length(sealed) AS size
    FROM session_store.events
    WHERE {owner} AND sequence > $2 AND sequence <= $3 AND kind <> ALL($4) AND sealed IS NOT NULL
    ORDER BY sequence LIMIT {_PAGE_EVENTS}
    """


_READ_RUN = _page_of(_events_of("session_id = $1 AND run_id = $5"))
_READ_SESSION = _page_of(f"""
    WITH RECURSIVE {lineage("$1")}
    SELECT event.* FROM (SELECT * FROM lineage WHERE through > $2 ORDER BY through) AS part,
        LATERAL ({_events_of("session_id = part.id AND sequence <= part.through")}) AS event
    ORDER BY part.through, sequence LIMIT {_PAGE_EVENTS}
""")
_START_OF_TURN = first_event("$1", "kind", "sequence <= $2 AND kind = 'run_started'", "DESC")


def event_row(keyring: Keyring, session_id: str, event: Event) -> tuple[Any, ...]:
    kind = event.WhichOneof("kind") or ""
    sealed = keyring.seal(
        getattr(event, kind).SerializeToString(), session_id, f"{event.sequence} {kind}"
    )
    return session_id, event.sequence, event.run_id, kind, sealed


class Log:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring

    async def read(
        self,
        session_id: str,
        *,
        after: int,
        through: int = END,
        run_id: str | None = None,
        without: Collection[str] = (),
    ) -> tuple[list[Event], bool]:
        """A page of the events that have not been erased, and whether more may follow.

        Without a `run_id` it includes what a fork has inherited.
        """
        statement, *run = (_READ_RUN, run_id) if run_id else (_READ_SESSION,)
        rows = await self._database.fetch(statement, session_id, after, through, [*without], *run)
        events = []
        for stored_in, sequence, owner, kind, sealed, _ in rows:
            event = Event(run_id=owner, sequence=sequence)
            # A kind from a later version stays unset, for the reader to skip or refuse.
            if kind in ALL_KINDS:
                payload = self._keyring.open(sealed, stored_in, f"{sequence} {kind}")
                getattr(event, kind).MergeFromString(payload)
                getattr(event, kind).SetInParent()
            events.append(event)
        return events, bool(rows) and rows[-1][-1]

    async def start_of_turn(self, session_id: str, point: int) -> int:
        """The sequence at which the latest turn up to a point began, or 0."""
        row = await self._database.fetch_row(_START_OF_TURN, session_id, point)
        return row[0] if row else 0

    async def rebuild(
        self, session_id: str, *, after: int, through: int, without: Collection[str]
    ) -> AsyncGenerator[Event]:
        """A session's events, for a reader that would be wrong if it skipped one."""
        more = True
        while more:
            events, more = await self.read(
                session_id, after=after, through=through, without=without
            )
            for event in events:
                if event.WhichOneof("kind") is None:
                    raise unknown_event(event.sequence)
                after = event.sequence
                yield event


def as_callers_see(events: list[Event]) -> list[RunEvent]:
    """Leaves out the events, and the parts of events, that are for the model alone."""
    visible = []
    for event in events:
        kind = event.WhichOneof("kind")
        if kind is None or kind in NOT_FOR_CALLERS:
            continue
        payload: Any = getattr(event, kind)
        match kind:
            case "model_responded":
                if not payload.is_delta:
                    continue
                kind = "output_delta"
                payload = events_pb2.OutputDelta(step_id=payload.step_id, text=payload.text)
            case "run_started":
                payload = events_pb2.RunStarted()
            case "steer_received":
                payload = events_pb2.SteerReceived()
            case "run_completed":
                payload = events_pb2.RunCompleted()
            case "node_ended":
                payload = payload.ending
            case "signal_received":
                payload = events_pb2.SignalReceived(name=payload.name)
            case "tool_completed":
                payload = events_pb2.ToolCompleted(
                    tool_call_id=payload.tool_call_id,
                    tool_key=payload.tool_key,
                    error_code=payload.result.error_code or None,
                )
        # Any other internal payload would be a TypeError here, and not a leak.
        visible.append(RunEvent(run_id=event.run_id, sequence=event.sequence, **{kind: payload}))
    return visible
