"""A run submits another, which outlives it.

Since a job cannot draw on a run that has ended, it is given its share of each budget outright, and
gives nothing back. Until its time has come it is blocked by its submitter.
"""

from collections.abc import Iterator
from datetime import timedelta

from backstay.agent.v1.events_pb2 import WORK_ITEM_OUTCOME_HAPPENED
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import JobTerms
from backstay.internal.store.v1.log_pb2 import Event, WaitEnded, WaitStarted
from backstay.shared.limits import MAX_DELEGATION_DEPTH, MAX_DESCENDANTS
from session_store.ledger import budgets, children
from session_store.ledger.family import Kin, Origin, Purse
from session_store.ledger.records import Run
from session_store.ledger.state import Ledger

# Of a budget that the job does not state, it gets this part of what is free.
_USUAL_PART = 10


def submitter_of(ledger: Ledger, terms: JobTerms) -> Run:
    """Refuses unless it may submit another."""
    run = ledger.relative(Kin(terms.submitter_session_id, terms.submitter_run_id))
    if run is None or run.ended_at:
        raise BackstayError(Code.RUN_CONFLICT, "The run has ended, so it cannot submit a job.")
    children.require_shallow(terms.delegation)
    if not budgets.share_of(ledger, run, {budgets.CHILDREN: 1})[budgets.CHILDREN]:
        message = "The budget for children has none left for a job."
        raise BackstayError(Code.BUDGET_EXCEEDED, message, retryable=False)
    return run


def endow(ledger: Ledger, job: Run, submitter: Run, terms: JobTerms) -> None:
    """`job` has been admitted with the budget that it asks for."""
    theirs, own = submitter.open_work, job.open_work
    if not theirs.origin:
        theirs.purses.setdefault(budgets.CHILDREN, Purse(MAX_DESCENDANTS))
    budgets.spend(ledger, submitter, {budgets.CHILDREN: 1})
    usual = {measure: free // _USUAL_PART for measure, free in budgets.free(ledger, submitter)}
    usual[budgets.CHILDREN] = min(usual.get(budgets.CHILDREN, 0), terms.usual_children)
    if job.operation_key == submitter.operation_key:  # A tenth would cut such a chain short.
        usual[budgets.CHILDREN] = max(usual[budgets.CHILDREN], MAX_DELEGATION_DEPTH)
    asked = {measure: purse.amount for measure, purse in own.purses.items()}
    share = budgets.share_of(ledger, submitter, usual | asked)
    budgets.spend(ledger, submitter, share)
    budgets.open_purses(job, share)
    own.parallel = min(filter(None, (own.parallel, theirs.parallel)), default=0)
    own.most_seconds = min(
        filter(None, (own.most_seconds, *_time_left(ledger, submitter))), default=0
    )

    theirs.has_commands = True  # To run it again would submit again.
    ledger.mark_changed(submitter)
    kin = Kin(submitter.session_id, submitter.id)
    own.origin = Origin(kin, "", terms.delegation.SerializeToString(), {}, is_job=True)
    if terms.delay_seconds:
        job.blocked_by = submitter.id
        own.starts_at = ledger.now + timedelta(seconds=terms.delay_seconds)
        job.set_alarm()


def release_if_due(ledger: Ledger, job: Run) -> None:
    starts_at = job.open_work.starts_at
    if starts_at and starts_at <= ledger.now and not job.ended_at:
        job.blocked_by = job.open_work.starts_at = None
        job.set_alarm()
        ledger.mark_changed(job)
        ledger.has_news_for_workers = True


def await_job(ledger: Ledger, submitter: Run, started: WaitStarted) -> list[Event]:
    """Gives the wait's end, if the job is over. Else the job is written, so its end finds this."""
    job = ledger.relative(Kin(started.job_run_id, started.job_run_id))
    if job is None or job.ended_at or job.open_work.origin is None:
        return [_ended(started.wait_id)]
    job.open_work.origin.wait_id = started.wait_id
    submitter.open_work.acted.add(started.wait_id)
    ledger.mark_changed(job)
    return []


def report(submitter: Run, origin: Origin) -> list[Event]:
    """The events that tell it of a job's end, if it still waits for that."""
    return [_ended(origin.wait_id)] if origin.wait_id in submitter.open_work.waits else []


def _ended(wait_id: str) -> Event:
    ended = WaitEnded(wait_id=wait_id, outcome=WORK_ITEM_OUTCOME_HAPPENED, child_ran_commands=True)
    return Event(wait_ended=ended)


def _time_left(ledger: Ledger, run: Run | None) -> Iterator[float]:
    """Of each budget of seconds that the run is under."""
    while run:
        if ends_at := run.open_work.ends_at:
            yield max(0.001, (ends_at - ledger.now).total_seconds())
        origin = run.open_work.origin
        run = ledger.relative(origin.parent) if origin and not origin.is_job else None
