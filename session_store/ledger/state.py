"""The rows that a batch of changes concerns, and what the batch has done to them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.changes_pb2 import Change
from backstay.internal.store.v1.log_pb2 import (
    Event,
)
from backstay.shared.ids import not_found
from backstay.shared.roster import ALL_TENANTS
from session_store.ledger.family import Kin
from session_store.ledger.meters import Attempt, Limit
from session_store.ledger.records import Command, Kind, Run, Session, WorkItem

TENANT_PREFIX = "/"  # No actor's id has one.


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
    # None of that was read. The write then fails if the release is another, if the directory
    # has gone past this revision, or if a run has a limit.
    is_assumed: bool = False
    assumed_revision: int | None = None

    changed_sessions: set[str] = field(default_factory=set)
    closed_sessions: list[Session] = field(default_factory=list)  # Archived or deleted.
    changed_runs: set[str] = field(default_factory=set)
    advanced_runs: set[str] = field(default_factory=set)  # In version and last sequence.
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

    def mark_advanced(self, run: Run) -> None:
        self.advanced_runs.add(run.id)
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
