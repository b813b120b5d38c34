"""The rows that a batch of changes concerns, and what the batch has done to them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

import msgspec
from msgspec import Struct

from backstay.agent.v1 import runs_pb2, work_items_pb2
from backstay.agent.v1.events_pb2 import WorkItemOutcome
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.changes_pb2 import Change
from backstay.internal.store.v1.log_pb2 import (
    CommandCall,
    Delegation,
    Event,
    RunStarted,
    ToolResult,
)
from backstay.shared.ids import not_found
from backstay.shared.release import AGENT
from backstay.shared.roster import ALL_TENANTS
from session_store.ledger.family import Child, Kin, Origin, Purse
from session_store.ledger.meters import Attempt, Limit, Reservation

TENANT_PREFIX = "/"  # No actor's id has one.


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
        )


class Addition(Struct):
    """The events that a batch added to a run."""

    run: Run
    after: int
    events: list[Event] = []


@dataclass
class Ledger:
    now: datetime
    digest: Callable[[bytes], bytes]
    sessions: dict[str, Session] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    commands: dict[str, Command] = field(default_factory=dict)
    work_items: dict[str, WorkItem] = field(default_factory=dict)
    # By tenant and actor id, which is empty for the tenant's own.
    limits: dict[tuple[str, str], list[Limit]] = field(default_factory=dict)
    # How many more runs may wait for a worker, by runtime.
    queue_room: dict[str, int] = field(default_factory=dict)
    # Whether each worker that has not left still counts as alive.
    workers: dict[str, bool] = field(default_factory=dict)
    release_revision: int = 0
    # Of what has changed lately: actors by id, and tenants by id after TENANT_PREFIX.
    actor_revisions: dict[str, int] = field(default_factory=dict)
    # Set if none of that was read. The write then fails if the directory has gone past it.
    assumed_revision: int | None = None

    changed_sessions: set[str] = field(default_factory=set)
    closed_sessions: list[Session] = field(default_factory=list)  # Archived or deleted.
    changed_runs: set[str] = field(default_factory=set)
    changed_commands: set[str] = field(default_factory=set)
    changed_work_items: set[str] = field(default_factory=set)
    attempts: list[Attempt] = field(default_factory=list)
    additions: dict[str, Addition] = field(default_factory=dict)
    audit: list[Action] = field(default_factory=list)
    # Some worker has a run to stop, or there is one to claim.
    has_news_for_workers: bool = False
    # Those that have gained or lost a child in this change.
    parents_to_review: dict[str, Run] = field(default_factory=dict)
    # The sessions of relatives that were not read. With any, the batch is void and is made again.
    unread: set[str] = field(default_factory=set)

    _runs_by_session: dict[str, list[Run]] = field(default_factory=dict)
    _runs_by_key: dict[bytes, Run] = field(default_factory=dict)
    _work_items_by_call: dict[str, list[WorkItem]] = field(default_factory=dict)

    def put_run(self, run: Run) -> None:
        self.runs[run.id] = self._runs_by_key[run.idempotency_digest] = run
        self._runs_by_session.setdefault(run.session_id, []).append(run)

    def put_work_item(self, item: WorkItem) -> None:
        self.work_items[item.id] = item
        self._work_items_by_call.setdefault(item.tool_call_id, []).append(item)

    def save_command(self, command: Command) -> None:
        self.commands[command.tool_call_id] = command
        self.changed_commands.add(command.tool_call_id)
        self.mark_changed(self.runs[command.run_id])

    def run_with_key(self, idempotency_digest: bytes) -> Run | None:
        return self._runs_by_key.get(idempotency_digest)

    def open_runs(self, session_id: str) -> list[Run]:
        return [run for run in self._runs_by_session.get(session_id, ()) if not run.ended_at]

    def run_of(self, change: Change) -> Run:
        run = self.runs.get(change.run_id)
        if run is None or run.session_id != change.session_id:
            raise not_found("run")
        return run

    def relative(self, kin: Kin) -> Run | None:
        if kin.session_id not in self.sessions:
            self.unread.add(kin.session_id)
            return None
        return self.runs.get(kin.run_id)

    def work_items_of(self, tool_call_id: str, kind: Kind) -> list[WorkItem]:
        items = self._work_items_by_call.get(tool_call_id, ())
        return [item for item in items if item.kind == kind]

    def undecided(self, tool_call_id: str) -> list[WorkItem]:
        return [item for item in self._work_items_by_call.get(tool_call_id, ()) if not item.outcome]

    def mark_changed(self, run: Run) -> None:
        self.changed_runs.add(run.id)
        self.changed_sessions.add(run.session_id)

    def require_current_authority(self, change: Change, actor_id: str) -> None:
        changed_at = self.release_revision
        if self.actor_revisions:
            tenant = change.admit.tenant or self.runs[change.run_id].tenant
            for name in (actor_id, TENANT_PREFIX + tenant, TENANT_PREFIX + ALL_TENANTS):
                changed_at = max(changed_at, self.actor_revisions.get(name, 0))
        if change.HasField("directory_revision") and change.directory_revision < changed_at:
            raise BackstayError(Code.DIRECTORY_STALE, "The directory has changed.")


def idempotency_digest(digest: Callable[[bytes], bytes], change: Change) -> bytes:
    return digest(f"{change.admit.actor_id}\n{change.admit.idempotency_key}".encode())
