"""The rows that the ledger decides on: sessions, runs, commands and work items."""

from datetime import datetime, timedelta
from enum import StrEnum

import msgspec
from msgspec import Struct

from backstay.agent.v1 import runs_pb2, work_items_pb2
from backstay.agent.v1.events_pb2 import WorkItemOutcome
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import (
    CommandCall,
    Delegation,
    RunStarted,
    ToolResult,
)
from backstay.shared.ids import not_found
from backstay.shared.release import AGENT
from session_store.ledger.family import Child, Origin, Purse
from session_store.ledger.meters import Reservation


class Status(StrEnum):
    ACCEPTED = "accepted"
    RUNNING = "running"
    PARKED = "parked"  # Waiting, with no worker.
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class State(StrEnum):
    ACTIVE = "active"
    ARCHIVED = "archived"
    DELEGATED = "delegated"  # A child's. It takes no other run, and goes with its parent's.
    DELETED = "deleted"  # With something left to erase.
    ERASED = "erased"


class Kind(StrEnum):
    APPROVAL = "approval"
    UNKNOWN_OUTCOME = "unknown_outcome"
    QUESTION = "question"


def outcome_name(outcome: WorkItemOutcome.ValueType) -> str:
    return WorkItemOutcome.Name(outcome).removeprefix("WORK_ITEM_OUTCOME_").lower()


class Session(Struct):
    id: str
    tenant: str
    actor_id: str
    version: int = 0
    last_sequence: int = 0
    history_through: int = 0
    release_digest: str = ""  # Set if it is pinned.
    state: str = State.ACTIVE

    @property
    def is_gone(self) -> bool:
        return self.state in (State.DELETED, State.ERASED)

    def require_active(self) -> None:
        if self.is_gone or self.state == State.DELEGATED:
            raise not_found("session")
        if self.state == State.ARCHIVED:
            raise BackstayError(Code.SESSION_ARCHIVED, "The session is archived. Fork it to go on.")


class Wait(Struct, array_like=True):
    step_id: str
    since: int  # A sequence.
    signal: str = ""
    due: datetime | None = None
    grace_seconds: float = 0  # How long the store leaves it to another's timer.

    @property
    def alarm(self) -> datetime | None:
        return self.due and self.due + timedelta(seconds=self.grace_seconds)


class OpenWork(Struct, omit_defaults=True):
    """What an ending or a resumption has to close, so that neither reads the log."""

    attempts: dict[str, Reservation] = {}  # Those with no usage yet, by their steps.
    shown: set[str] = set()  # The steps with text that callers have seen, and no answer yet.
    nodes: dict[str, str] = {}  # Node ids by step id.
    waits: dict[str, Wait] = {}
    news: int = 0  # The sequence of the newest WaitEnded, until the run parks on it.
    rests_until: datetime | None = None  # It is parked because its holder could not go on.
    signals: dict[str, list[int]] = {}  # The sequences of those that no wait has got, by name.
    signals_seen: dict[str, str] = {}  # Digests of their values, by those of their keys.
    calls: dict[str, str] = {}  # Tool keys by tool call id.
    awaited: dict[str, str] = {}  # The kinds of its undecided work items, by their ids.
    steers: dict[str, bytes] = {}  # Digests of their requests, by those of their keys.
    steers_delivered: int = 0
    origin: Origin | None = None  # If it is a child or a job.
    children: dict[str, Child] = {}  # The open ones, by their waits' ids.
    acted: set[str] = set()  # The open calls whose children have started a command.
    purses: dict[str, Purse] = {}  # By measure.
    parallel: int = 0  # How many children may run at once. 0 is any number.
    most_seconds: float = 0
    ends_at: datetime | None = None  # When those are up.
    starts_at: datetime | None = None  # For a job, until then.
    refused: str = ""  # Why the last attempt was refused, which the audit log already says.
    has_reasoning: bool = False  # Or saved parts, which are erased as that is.
    has_work_items: bool = False
    has_commands: bool = False
    stays_held: bool = False  # Its holder does not park, so it has to be told of everything.
    # Of the latest attempt. These two outlast the run.
    deployment: str | None = None
    engine: str | None = None


class Run(Struct):
    id: str
    session_id: str
    tenant: str
    actor_id: str
    operation_key: str
    release_digest: str
    idempotency_digest: bytes
    request_digest: bytes
    timeout_seconds: float
    created_at: datetime
    traceparent: str
    status: str = Status.ACCEPTED
    blocked_by: str | None = None
    deadline: datetime | None = None
    seconds_left: float = 0
    ended_at: datetime | None = None
    worker_id: str | None = None
    lease_epoch: int = 0
    version: int = 0
    crashes: int = 0  # Since the run last got anywhere.
    first_sequence: int = 0
    answer_sequence: int = 0
    last_sequence: int = 0
    wake_at: datetime | None = None
    runtime: str = AGENT
    open_work: OpenWork = msgspec.field(default_factory=OpenWork)
    start: RunStarted | None = None  # Read only for a claim.

    def set_alarm(self) -> None:
        work = self.open_work
        alarms = (wait.alarm for wait in work.waits.values())
        times = (work.starts_at, work.ends_at, work.rests_until, *alarms)
        self.wake_at = min(filter(None, times), default=None)

    @property
    def delegation(self) -> Delegation | None:
        origin = self.open_work.origin
        return Delegation.FromString(origin.delegation) if origin else None

    def describe(self) -> runs_pb2.Run:
        status = "waiting" if self.status == Status.PARKED else self.status
        if awaited := self.open_work.awaited.values():
            status = "awaiting_approval" if Kind.APPROVAL in awaited else "waiting"
        return runs_pb2.Run(
            run_id=self.id,
            status=runs_pb2.RunStatus.Value(f"RUN_STATUS_{status.upper()}"),
            session_id=self.session_id,
            operation_key=self.operation_key,
            actor_id=self.actor_id,
            blocked_by=self.blocked_by,
            deployment=self.open_work.deployment,
            engine=self.open_work.engine,
            created_at=self.created_at,  # type: ignore[arg-type]
            ended_at=self.ended_at,  # type: ignore[arg-type]
            release_digest=self.release_digest,
            parent_run_id=origin.parent.run_id if (origin := self.open_work.origin) else None,
        )


class Command(Struct):
    run_id: str
    tool_call_id: str
    worker_id: str
    start_id: str
    reported_lost: bool
    call: CommandCall
    receipt: ToolResult | None = None


class WorkItem(Struct):
    id: str
    run_id: str
    session_id: str
    tenant: str
    actor_id: str
    operation_key: str
    tool_call_id: str
    kind: str
    created_at: datetime
    expires_at: datetime | None
    outcome: str | None
    decided_by: str | None
    decided_at: datetime | None
    call: CommandCall
    receipt: ToolResult | None = None  # What its decider had the model told.

    def describe(self) -> work_items_pb2.WorkItem:
        return work_items_pb2.WorkItem(
            work_item_id=self.id,
            kind=work_items_pb2.WorkItemKind.Value(f"WORK_ITEM_KIND_{self.kind.upper()}"),
            run_id=self.run_id,
            operation_key=self.operation_key,
            actor_id=self.actor_id,
            tenant=self.tenant,
            tool_call_id=self.tool_call_id,
            tool_key=self.call.tool_key,
            arguments_json=self.call.arguments_json,
            roles=self.call.approval.roles,
            allow_self=self.call.approval.allow_self,
            created_at=self.created_at,  # type: ignore[arg-type]
            expires_at=self.expires_at,  # type: ignore[arg-type]
            outcome=self.outcome and f"WORK_ITEM_OUTCOME_{self.outcome.upper()}",  # type: ignore[arg-type]
            decided_by=self.decided_by,
            decided_at=self.decided_at,  # type: ignore[arg-type]
            node_id=self.call.node.node_id or None,
            prompt=self.call.node.prompt or None,
            schema_json=self.call.node.schema_json or None,
            why_unknown=self.call.why_unknown or None,
        )
