"""Forks. One refers to the events that it inherits, and stores only those that close a cut turn."""

from backstay.agent.v1 import events_pb2
from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import Event, NodeEnded, ToolCompleted, ToolResult
from backstay.shared.ids import new_id, not_found
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.store.unknown_events import unknown_event
from session_store.audit.log import AuditLog
from session_store.ledger.events import ENDINGS
from session_store.ledger.records import Session
from session_store.log import ALL_KINDS, Log, event_row
from session_store.sessions.checkpoints import owners_action
from session_store.sessions.lineage import first_event, lineage
from session_store.tables import EVENTS

# The other session may yet make the call, or have made it long ago.
_LEFT_BEHIND = ToolResult(
    error_code=Code.TOOL_OUTCOME_UNKNOWN,
    text="The conversation was forked while this call was open. It may have taken effect.",
)
_BEFORE_THE_MODEL = {"run_started", "run_resumed", "prepare_requested"}

_FIRST_UNKNOWN = first_event("$1", "kind", "sequence <= $2 AND kind <> ALL($3)")
# The lock makes a deletion wait, so that its eraser sees what the fork inherits.
_FORK = f"""
WITH RECURSIVE {lineage("$1")}, done AS (
    INSERT INTO session_store.sessions (
        id, tenant, actor_id, release_digest, version, last_sequence, history_through,
        forked_from, forked_at, parent_id
    )
    SELECT $2, tenant, actor_id, release_digest, 1, $4, $5, id, $3,
        (SELECT id FROM lineage WHERE after < $3 AND $3 <= through)
    FROM session_store.sessions WHERE id = $1 AND (state IN ('active', 'archived')) IS TRUE
    FOR SHARE OF sessions
    RETURNING id
), closing AS ({EVENTS.insert(6)} WHERE EXISTS (SELECT FROM done))
"""


class _CutTurn:
    """What is open in a turn, as far as its events have been taken."""

    def __init__(self) -> None:
        self.run_id = ""
        self.ended_at = 0
        self.unprepared = False
        self._calls: dict[str, str] = {}  # Tool keys by tool call id.
        self._approvals: dict[str, str] = {}  # Tool call ids by work item id.
        self._nodes: dict[str, str] = {}  # Node ids by step id.

    def take(self, event: Event) -> None:
        kind = event.WhichOneof("kind")
        if kind == "run_started":
            self.run_id, self.unprepared = event.run_id, True
        if event.run_id != self.run_id:
            return  # The ending of a run that never left the queue.
        self.unprepared &= kind in _BEFORE_THE_MODEL
        match kind:
            case "model_responded":
                for call in event.model_responded.tool_calls:
                    self._calls[call.tool_call_id] = call.tool_key
            case "tool_requested":
                self._calls[event.tool_requested.tool_call_id] = event.tool_requested.tool_key
            case "tool_completed":
                self._calls.pop(event.tool_completed.tool_call_id, None)
            case "approval_required":
                required = event.approval_required
                self._approvals[required.work_item_id] = required.tool_call_id
            case "approval_resolved":
                self._approvals.pop(event.approval_resolved.work_item_id, None)
            case "node_started":
                self._nodes[event.node_started.step_id] = event.node_started.node_id
            case "node_ended":
                self._nodes.pop(event.node_ended.ending.step_id, None)
            case _ if kind in ENDINGS:
                self.ended_at = event.sequence

    def closing(self, after: int) -> list[Event]:
        if self.ended_at or not self.run_id:
            return []
        events = []
        for item_id, call_id in self._approvals.items():
            resolved = events_pb2.ApprovalResolved(
                work_item_id=item_id,
                tool_call_id=call_id,
                outcome=events_pb2.WORK_ITEM_OUTCOME_CANCELLED,
            )
            events.append(Event(approval_resolved=resolved))
        for call_id, tool_key in self._calls.items():
            completed = ToolCompleted(tool_call_id=call_id, tool_key=tool_key, result=_LEFT_BEHIND)
            events.append(Event(tool_completed=completed))
        for step_id, node_id in self._nodes.items():
            ending = events_pb2.NodeEnded(
                node_id=node_id, step_id=step_id, state=events_pb2.NODE_STATE_CANCELLED
            )
            events.append(Event(node_ended=NodeEnded(ending=ending)))
        events.append(Event(run_cancelled=events_pb2.RunCancelled(reason="forked")))
        for sequence, event in enumerate(events, after + 1):
            event.run_id, event.sequence = self.run_id, sequence
        return events


class Forks:
    def __init__(self, database: Database, keyring: Keyring, log: Log, audit_log: AuditLog) -> None:
        self._database = database
        self._keyring = keyring
        self._log = log
        self._audit_log = audit_log

    async def fork(self, session: Session, at: int) -> str:
        if unknown := await self._database.fetch_row(_FIRST_UNKNOWN, session.id, at, [*ALL_KINDS]):
            raise unknown_event(unknown[0])
        turn, start = _CutTurn(), await self._log.start_of_turn(session.id, at)
        async for event in self._log.rebuild(
            session.id, after=start - 1, through=at, without=["output_delta"]
        ):
            turn.take(event)
        if turn.unprepared:
            at = await self._take_preparation(session, turn, at)

        fork_id, closing = new_id(), turn.closing(at)
        last = at + len(closing)
        rows = [event_row(self._keyring, fork_id, event) for event in closing]
        columns = [[row[place] for row in rows] for place in range(EVENTS.width)]
        action = owners_action(session, "session.fork", forkId=fork_id, atSequence=at)
        arguments = (session.id, fork_id, at, last, last if closing else turn.ended_at, *columns)
        if not await self._audit_log.fetch(action, _FORK, *arguments):
            raise not_found("session")
        return fork_id

    async def _take_preparation(self, session: Session, turn: _CutTurn, at: int) -> int:
        """A hook may have replaced or refused the message, and a fork must not undo that."""
        events, _ = await self._log.read(
            session.id, after=at, through=session.last_sequence, without=_BEFORE_THE_MODEL
        )
        following = next((event for event in events if event.run_id == turn.run_id), Event())
        if following.WhichOneof("kind") not in ("run_prepared", "run_failed"):
            return at
        turn.take(following)
        return following.sequence
