"""What callers ask for: a session, a run, a cancel."""

from backstay.agent.v1 import runs_pb2
from backstay.agent.v1.events_pb2 import RunCancelled
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.ids import not_found
from backstay.shared.limits import MAX_QUEUED_RUNS_PER_SESSION
from backstay.shared.release import AGENT
from backstay.statuses import from_message
from session_store.ledger import budgets, children, jobs, metering, steering
from session_store.ledger.audit import run_action
from session_store.ledger.events import end_over_its_holder
from session_store.ledger.leases import lease_of, start
from session_store.ledger.records import Run, Session
from session_store.ledger.state import Ledger, idempotency_digest


def open_session(ledger: Ledger, change: Change) -> Outcome:
    request = change.open_session
    _open(
        ledger,
        Session(
            change.session_id,
            request.tenant,
            request.actor_id,
            release_digest=request.release_digest,
        ),
    )
    return Outcome()


def admit(ledger: Ledger, change: Change) -> Outcome:
    request = change.admit
    key, request_digest = (
        idempotency_digest(ledger.digest, change),
        ledger.digest(request.request_digest),
    )
    if steered := steering.steered_before(ledger, request, key):
        _require_repeat(steered[1], request_digest)
        return Outcome(run=steered[0].describe())
    if earlier := ledger.run_with_key(key):
        _require_repeat(earlier.request_digest, request_digest)
        # The very same change, whose answer was lost, gets its lease too.
        # Its first append may have come with it.
        still_new = earlier.id == change.run_id and earlier.lease_epoch == 1 and earlier.version < 2
        leased = still_new and earlier.worker_id == request.worker_id
        return Outcome(run=earlier.describe(), lease=lease_of(ledger, earlier) if leased else None)

    ledger.require_current_authority(change, request.actor_id)
    if running := steering.inject(ledger, request, key, request_digest):
        return Outcome(run=running.describe())
    metering.require_allowance(ledger, request.tenant, request.actor_id)
    if request.HasField("refusal"):
        raise from_message(request.refusal)
    if request.no_room:
        raise BackstayError(Code.RATE_LIMITED, request.no_room)
    runtime = request.runtime or AGENT
    if not request.worker_id and ledger.queue_room.get(runtime, 0) <= 0:
        raise BackstayError(Code.RATE_LIMITED, f"The {runtime} server and the queue are both full.")
    submitter = jobs.submitter_of(ledger, request.job) if request.HasField("job") else None
    if request.new_session:
        _open(ledger, Session(change.session_id, request.tenant, request.actor_id))
    session = ledger.sessions.get(change.session_id)
    if session is None or session.actor_id != request.actor_id:
        raise not_found("session")
    session.require_active()
    if session.release_digest not in ("", request.release_digest):
        raise BackstayError(Code.RELEASE_INCOMPATIBLE, "The session is pinned to another release.")

    run = Run(
        id=change.run_id,
        session_id=session.id,
        tenant=request.tenant,
        actor_id=request.actor_id,
        operation_key=request.operation_key,
        release_digest=request.release_digest,
        idempotency_digest=key,
        request_digest=request_digest,
        timeout_seconds=request.timeout_seconds,
        seconds_left=request.timeout_seconds,
        created_at=ledger.now,
        traceparent=change.traceparent,
        blocked_by=_make_way(ledger, session, request.if_busy),
        runtime=runtime,
        start=request.started,
    )
    if request.started.HasField("budget"):
        budgets.open_purses(run, budgets.amounts_of(request.started.budget))
        children.set_terms(run, request.started.budget)
    if submitter:
        jobs.endow(ledger, run, submitter, request.job)
    ledger.put_run(run)
    metering.count_run(ledger, run)
    ledger.mark_changed(run)
    facts = {"parentRunId": submitter.id} if submitter else {}
    ledger.audit.append(run_action(run, "run.create", run.operation_key, by=None, **facts))
    if run.blocked_by or not request.worker_id:
        ledger.has_news_for_workers |= not run.blocked_by
        if not run.blocked_by:
            ledger.queue_room[runtime] -= 1
        return Outcome(run=run.describe())
    accepted = run.describe()
    return Outcome(run=accepted, lease=start(ledger, run, request.worker_id))


def cancel(ledger: Ledger, change: Change) -> Outcome:
    run = ledger.run_of(change)
    if not run.ended_at:
        cancel_run(ledger, run, change.cancel.reason or None, change.cancel.actor_id)
    return Outcome(run=run.describe())


def _require_repeat(first_digest: bytes, request_digest: bytes) -> None:
    if first_digest != request_digest:
        message = "This idempotency key was used for a different request."
        raise BackstayError(Code.RUN_CONFLICT, message)


def _open(ledger: Ledger, session: Session) -> None:
    if session.id not in ledger.sessions:
        ledger.sessions[session.id] = session
        ledger.changed_sessions.add(session.id)


def _make_way(ledger: Ledger, session: Session, if_busy: int) -> str | None:
    """The run that a new one has to wait for, if any."""
    ahead = ledger.open_runs(session.id)
    if not ahead:
        return None
    if if_busy == runs_pb2.IF_BUSY_REJECT:
        raise BackstayError(Code.RUN_CONFLICT, "The session has an active run.", retryable=True)
    if if_busy == runs_pb2.IF_BUSY_INTERRUPT:
        for run in ahead:
            cancel_run(ledger, run, "interrupted", run.actor_id)
        return None
    if len(ahead) > MAX_QUEUED_RUNS_PER_SESSION:
        message = f"The session has {MAX_QUEUED_RUNS_PER_SESSION} runs queued already."
        raise BackstayError(Code.RATE_LIMITED, message)
    (last,) = {run.id for run in ahead} - {run.blocked_by for run in ahead}
    return last


def cancel_run(ledger: Ledger, run: Run, reason: str | None, by: str) -> None:
    ledger.audit.append(run_action(run, "run.cancel", run.operation_key, by=by))
    end_over_its_holder(ledger, run, Event(run_cancelled=RunCancelled(reason=reason)))
