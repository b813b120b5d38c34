"""The audit log and trajectories: the records, and the calls that give them."""

import json
from datetime import datetime
from typing import Any, Literal

from backstay.admin.v1 import audit_pb2
from backstay.agent.v1 import trajectories_pb2
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, listing
from backstay.client.mirrors import convert, mirrors
from backstay.client.records import NodeState, Usage, WorkItemOutcome

AuditDecision = Literal["allowed", "redacted", "refused"]
AuditPeriod = Literal["hour", "day", "month"]
TrajectoryStepKind = Literal[
    "run-started",
    "run-resumed",
    "model-attempt",
    "answer-rejected",
    "tool-call",
    "approval",
    "unknown-outcome",
    "run-completed",
    "run-failed",
    "run-cancelled",
    "node",
    "question",
    "signal",
    "unknown",
]


@mirrors(audit_pb2.AuditRecord)
class AuditRecord:
    """Who did what to what. `actor_id` is None when Backstay itself acted."""

    at: datetime
    tenant: str
    actor_id: str | None
    action: str
    target: str | None
    run_id: str | None
    decision: AuditDecision | Literal["unknown"]
    code: str | None
    facts_json: bytes | None
    digest: str | None
    redactions: int
    times: int
    chain: int
    position: int
    link: str

    @property
    def facts(self) -> dict[str, Any]:
        return dict(json.loads(self.facts_json or "{}"))


@mirrors(audit_pb2.AuditTotal)
class AuditTotal:
    period_start: datetime
    action: str
    allowed: int
    redacted: int
    refused: int


@mirrors(audit_pb2.AuditFault)
class AuditFault:
    place: str
    problem: str


@mirrors(audit_pb2.VerifyAuditResponse)
class AuditCheck:
    """One page of a check. The last one's `head` stands for the whole log."""

    records: int
    faults: tuple[AuditFault, ...]
    head: str
    next_cursor: str | None


@mirrors(trajectories_pb2.TrajectoryStep)
class TrajectoryStep:
    """A field that its kind does not have is None, and so is `ended_at` while it goes on."""

    sequence: int
    kind: TrajectoryStepKind
    started_at: datetime
    ended_at: datetime | None
    error_code: str | None
    engine: str | None
    release_digest: str | None
    input_modalities: tuple[str, ...]
    artifacts: int | None
    step_id: str | None
    deployment: str | None
    model: str | None
    redactions: int | None
    usage: Usage | None
    tool_call_id: str | None
    tool_key: str | None
    work_item_id: str | None
    outcome: WorkItemOutcome | None
    node_id: str | None
    attempt: int | None
    state: NodeState | None
    child_run_id: str | None
    operation_key: str | None


def list_audit_records(
    *,
    tenant: str | None = None,
    actor_id: str | None = None,
    action: str | None = None,
    target: str | None = None,
    run_id: str | None = None,
    decision: AuditDecision | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    page_size: int | None = None,
) -> Call[Page[AuditRecord]]:
    """Iterates over one tenant's records, newest first. A time without a zone is in UTC."""
    return listing(
        audit_pb2.ListAuditRecordsRequest,
        "records",
        tenant=tenant,
        actor_id=actor_id,
        action=action,
        target=target,
        run_id=run_id,
        decision=decision,
        since=since,
        until=until,
        limit=page_size,
    )


def export_audit_records(
    *, tenant: str | None = None, since: datetime | None = None, until: datetime | None = None
) -> Call[Page[AuditRecord]]:
    """Iterates over all that the caller may read: a tenant at a time, oldest first."""
    request = audit_pb2.ExportAuditRecordsRequest
    return listing(request, "records", tenant=tenant, since=since, until=until)


def list_audit_totals(
    period: AuditPeriod = "day",
    *,
    tenant: str | None = None,
    action: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Call[Page[AuditTotal]]:
    """Iterates over what was allowed, redacted and refused, by period and action, newest first."""
    request = audit_pb2.ListAuditTotalsRequest
    return listing(
        request, "totals", period=period, tenant=tenant, action=action, since=since, until=until
    )


def verify_audit(*, head: str | None = None, after: str | None = None) -> Call[Page[AuditCheck]]:
    """Checks the log, a page at a time. It must still hold `head`. It is read from `after` on."""

    def read(response: audit_pb2.VerifyAuditResponse) -> Page[AuditCheck]:
        cursor = response.next_cursor
        return Page([convert(response)], verify_audit(after=cursor) if cursor else None)

    return Call(build(audit_pb2.VerifyAuditRequest, head=head, cursor=after), read)


def get_trajectory(run_id: str, *, page_size: int | None = None) -> Call[Page[TrajectoryStep]]:
    """Iterates over a run's steps so far. They hold nothing that was said."""
    return listing(trajectories_pb2.GetTrajectoryRequest, "steps", run_id=run_id, limit=page_size)
