"""Who may append to a run, and what happens when they are gone or out of time."""

from datetime import timedelta

from backstay.agent.v1.events_pb2 import WORK_ITEM_OUTCOME_TIMED_OUT, OutputReset, RunResumed
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Append, Change, Lease, Outcome
from backstay.internal.store.v1.log_pb2 import Event, ToolResult
from session_store.ledger import budgets, children, jobs, metering, steering, teams, text, waits
from session_store.ledger.events import (
    close_attempt,
    close_work_item,
    fail,
    record,
    start_clock,
    wake_if_settled,
    write,
)
from session_store.ledger.records import Run, Status
from session_store.ledger.state import Ledger

MAX_CRASHES = 5

_RULES = {"wait_started": waits.start, "team_posted": teams.post}
_UNDECIDED = ToolResult(error_code=Code.APPROVAL_TIMED_OUT, text="Nobody decided in time.")


def lease_lost() -> BackstayError:
    return BackstayError(Code.LEASE_LOST, "The run has ended, or has another holder.")


def lease_of(ledger: Ledger, run: Run) -> Lease:
    assert run.deadline is not None
    return Lease(
        run_id=run.id,
        session_id=run.session_id,
        actor_id=run.actor_id,
        operation_key=run.operation_key,
        release_digest=run.release_digest,
        epoch=run.lease_epoch,
        version=run.version,
        history_through=ledger.sessions[run.session_id].history_through,
        started_sequence=run.first_sequence,
        seconds_left=(run.deadline - ledger.now).total_seconds(),
        traceparent=run.traceparent,
        delegation=run.delegation,
    )


def start(ledger: Ledger, run: Run, worker_id: str) -> Lease:
    assert run.start is not None
    record(ledger, run, Event(run_started=run.start))
    run.start = None
    if seconds := run.open_work.most_seconds:
        run.open_work.ends_at = ledger.now + timedelta(seconds=seconds)
        run.set_alarm()
    start_clock(ledger, run)
    return _grant(ledger, run, worker_id)


def claim(ledger: Ledger, change: Change) -> Outcome:
    run, claimant = ledger.run_of(change), change.claim.worker_id
    if run.status == Status.ACCEPTED and not run.blocked_by:
        return Outcome(lease=start(ledger, run, claimant))

    if run.status != Status.RUNNING:
        raise lease_lost()
    holder = run.worker_id
    if holder is None:  # It was woken, and lost nothing.
        return Outcome(lease=_grant(ledger, run, claimant))
    # A worker claims its own run when it has lost track of it.
    if holder != claimant and ledger.workers.get(holder):
        raise lease_lost()
    # One that handed its runs over has no row.
    run.crashes += holder in ledger.workers
    if run.crashes >= MAX_CRASHES:
        message = f"The run's worker was lost {MAX_CRASHES} times in a row, so it was given up."
        fail(ledger, run, Code.RUN_ABANDONED, message)
        return Outcome()

    record(ledger, run, Event(run_resumed=RunResumed()))
    for lost_step in sorted(run.open_work.shown.union(run.open_work.attempts)):
        close_attempt(ledger, run, lost_step)
        record(ledger, run, Event(output_reset=OutputReset(step_id=lost_step)))
    return Outcome(lease=_grant(ledger, run, claimant))


def append(ledger: Ledger, change: Change) -> Outcome:
    run, request = ledger.run_of(change), change.append
    if request.lease_epoch != run.lease_epoch:
        raise lease_lost()
    if request.HasField("foreseen_history"):
        history_through = ledger.sessions[run.session_id].history_through
        if not request.foreseen_history == history_through == run.first_sequence - 1:
            raise lease_lost()
    # Only this holder raises the version in this epoch, one append at a time.
    if request.expected_version != run.version - 1:
        if request.expected_version != run.version or run.worker_id is None:
            raise lease_lost()
        ledger.require_current_authority(change, run.actor_id)
        if text.only_goes_on(run, request):
            for event in request.events:
                write(ledger, run, event)
        else:
            _take(ledger, run, request)
        run.version += 1
        ledger.mark_advanced(run)
    return Outcome(last_sequence=run.last_sequence, news=run.open_work.news)


def expire(ledger: Ledger, change: Change) -> Outcome:
    run = ledger.run_of(change)
    if run.deadline and run.deadline <= ledger.now:
        message = f"The run did not end within {run.timeout_seconds:g} seconds."
        fail(ledger, run, Code.RUN_TIMEOUT, message)
    elif not run.ended_at and run.open_work.ends_at and run.open_work.ends_at <= ledger.now:
        message = f"The run has used its budget of {run.open_work.most_seconds:g} seconds."
        fail(ledger, run, Code.RUN_TIMEOUT, message)
    elif change.expire.unserved and run.status == Status.ACCEPTED:
        fail(ledger, run, Code.RUNTIME_UNAVAILABLE, f"No {run.runtime} service is running.")
    awaited = [ledger.work_items[item_id] for item_id in run.open_work.awaited]
    if expired := [item for item in awaited if item.expires_at and item.expires_at <= ledger.now]:
        terms = expired[0].call.approval
        # A node then fails by its own policy.
        goes_on = run.open_work.nodes or (terms.expiry_rejects and terms.continue_if_rejected)
        for item in expired:
            item.receipt = _UNDECIDED if goes_on else None
            close_work_item(ledger, item, WORK_ITEM_OUTCOME_TIMED_OUT)
        if not goes_on:
            message = f"Nobody decided on {expired[0].call.tool_key} in time."
            fail(ledger, run, Code.APPROVAL_TIMED_OUT, message)
    jobs.release_if_due(ledger, run)
    waits.end_those_due(ledger, run)
    wake_if_settled(ledger, run)
    return waits.leave_to_timer(ledger, run) if change.expire.keeps_time else Outcome()


def _take(ledger: Ledger, run: Run, request: Append) -> None:
    steering.require_delivered(run, request.events)
    metering.require_budget(ledger, run, request.events)
    if budgets.applies(run):
        children.require_depth(request.events)
        budgets.require_room(ledger, run, request.events)
    ledger.mark_changed(run)
    for event in text.said_once(run, request.events):
        _RULES.get(event.WhichOneof("kind") or "", record)(ledger, run, event)
    if request.park:
        _park(ledger, run, request)


def _grant(ledger: Ledger, run: Run, worker_id: str) -> Lease:
    run.worker_id = worker_id
    run.lease_epoch += 1
    ledger.mark_changed(run)
    return lease_of(ledger, run)


def _park(ledger: Ledger, run: Run, request: Append) -> None:
    assert run.deadline is not None
    if run.open_work.news <= request.heard_through:
        run.open_work.news = 0
    if request.rest_seconds:
        run.open_work.rests_until = ledger.now + timedelta(seconds=request.rest_seconds)
        run.set_alarm()
    run.seconds_left = (run.deadline - ledger.now).total_seconds()
    run.status, run.deadline, run.worker_id = Status.PARKED, None, None
    run.crashes = 0
    wake_if_settled(ledger, run)  # The decision may have come first.
