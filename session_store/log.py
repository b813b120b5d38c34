"""Events as they are stored, and as callers see them."""

from collections.abc import Collection
from typing import Any

from backstay.agent.v1 import events_pb2
from backstay.agent.v1.events_pb2 import RunEvent
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.limits import MIB
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.ledger.state import Run

ALL_KINDS = frozenset(field.name for field in Event.DESCRIPTOR.oneofs_by_name["kind"].fields)
VISIBLE_KINDS = frozenset(field.name for field in RunEvent.DESCRIPTOR.oneofs_by_name["kind"].fields)

_PAGE_EVENTS = 1000
_PAGE_BYTES = MIB // 2

# A page ends with the event that takes it past its size. The last column says whether more follow.
_READ_PAGE = f"""
SELECT sequence, run_id, kind, sealed, before + size >= {_PAGE_BYTES} OR place = {_PAGE_EVENTS}
FROM (
    SELECT *, sum(size) OVER page - size AS before, row_number() OVER page AS place
    FROM (
        SELECT sequence, run_id::text, kind, sealed, octet_length(sealed) AS size
        FROM session_store.events
        WHERE session_id = $1 AND sequence > $2 AND sequence <= $3 AND kind <> ALL($4)
            AND ($5::uuid IS NULL OR run_id = $5) AND sealed IS NOT NULL
        ORDER BY sequence LIMIT {_PAGE_EVENTS}
    ) AS candidates
    WINDOW page AS (ORDER BY sequence)
) AS measured
WHERE before < {_PAGE_BYTES}
ORDER BY sequence
"""


def event_row(keyring: Keyring, run: Run, event: Event) -> tuple[Any, ...]:
    kind = event.WhichOneof("kind") or ""
    sealed = keyring.seal(
        getattr(event, kind).SerializeToString(), run.session_id, f"{event.sequence} {kind}"
    )
    return run.session_id, event.sequence, run.id, kind, sealed


class Log:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring

    async def read(
        self,
        session_id: str,
        *,
        after: int,
        through: int = 2**63 - 1,
        run_id: str | None = None,
        without: Collection[str] = (),
    ) -> tuple[list[Event], bool]:
        """A page of the events that have not been erased, and whether more may follow."""
        rows = await self._database.fetch(
            _READ_PAGE, session_id, after, through, [*without], run_id
        )
        events = []
        for sequence, owner, kind, sealed, _ in rows:
            event = Event(run_id=owner, sequence=sequence)
            # A kind from a later version stays unset, for the reader to skip or refuse.
            if kind in ALL_KINDS:
                payload = self._keyring.open(sealed, session_id, f"{sequence} {kind}")
                getattr(event, kind).MergeFromString(payload)
                getattr(event, kind).SetInParent()
            events.append(event)
        return events, bool(rows) and rows[-1][-1]


def as_callers_see(events: list[Event]) -> list[RunEvent]:
    """Leaves out the events, and the parts of events, that are for the model alone."""
    visible = []
    for event in events:
        kind = event.WhichOneof("kind")
        if kind is None or kind not in VISIBLE_KINDS:
            continue
        payload: Any = getattr(event, kind)
        match kind:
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
