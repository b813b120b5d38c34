"""A run starts another, and waits for it.

A child is made in the commit that records its parent's wait, and that wait ends in the commit that
ends the child. Both write the parent's session, so no replica can miss the other's news. A child
never outlives the step that started it.
"""

from collections.abc import Iterable

from backstay.agent.v1 import events_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Budget, Delegation, Event, WaitEnded, WaitStarted
from backstay.shared.ids import id_within
from backstay.shared.limits import MAX_DELEGATION_DEPTH, MAX_DESCENDANTS
from backstay.shared.release import AGENT
from session_store.ledger import budgets
from session_store.ledger.audit import run_action
from session_store.ledger.family import Child, Kin, Origin, Purse
from session_store.ledger.records import Run, Session, State, Status
from session_store.ledger.state import Ledger


def set_terms(run: Run, budget: Budget, parallel: int = 0) -> None:
    """The parts of a budget that are not paid from a purse."""
    run.open_work.most_seconds = budget.seconds
    run.open_work.parallel = min(filter(None, (budget.parallel, parallel)), default=0)


def require_depth(events: Iterable[Event]) -> None:
    for event in events:
        require_shallow(event.wait_started.child.delegation)


def require_shallow(delegation: Delegation) -> None:
    if len(delegation.ancestors) > MAX_DELEGATION_DEPTH:
        message = f"Runs may delegate only {MAX_DELEGATION_DEPTH} deep."
        raise BackstayError(Code.BUDGET_EXCEEDED, message, retryable=False)


def as_logged(started: WaitStarted) -> Event:
    """The child's input is kept only in the child's log, where forgetting finds it."""
    event = Event(wait_started=started)
    event.wait_started.child.ClearField("started")
    return event


def create(ledger: Ledger, parent: Run, started: WaitStarted) -> Event:
    """Gives the event that tells of it."""
    request, work = started.child, parent.open_work
    run_id, kin = id_within(parent.id, started.wait_id), Kin(parent.session_id, parent.id)
    if not work.origin:
        work.purses.setdefault(budgets.CHILDREN, Purse(MAX_DESCENDANTS))
    budgets.spend(ledger, parent, {budgets.CHILDREN: 1})
    assert parent.deadline is not None
    seconds = min(request.timeout_seconds, max(0, (parent.deadline - ledger.now).total_seconds()))
    child = Run(
        id=run_id,
        session_id=run_id,
        tenant=parent.tenant,
        actor_id=parent.actor_id,
        operation_key=request.operation_key,
        release_digest=parent.release_digest,
        idempotency_digest=ledger.digest(run_id.encode()),
        request_digest=b"",
        timeout_seconds=seconds,
        seconds_left=seconds,
        created_at=ledger.now,
        traceparent=parent.traceparent,
        blocked_by=parent.id,
        runtime=request.runtime or AGENT,
        start=request.started,
    )
    payers = (work.origin.payers if work.origin else {}) | dict.fromkeys(work.purses, kin)
    delegation = request.delegation.SerializeToString()
    child.open_work.origin = Origin(kin, started.wait_id, delegation, payers)
    set_terms(child, request.started.budget, work.parallel)
    ledger.sessions[run_id] = Session(run_id, child.tenant, child.actor_id, state=State.DELEGATED)
    ledger.put_run(child)
    ledger.mark_changed(child)
    ledger.audit.append(run_action(child, "run.create", child.operation_key, parentRunId=parent.id))

    asked = budgets.amounts_of(request.started.budget)
    work.children[started.wait_id] = Child(run_id, parent.last_sequence, asked)
    ledger.parents_to_review[parent.id] = parent
    told = events_pb2.ChildStarted(
        child_run_id=run_id, operation_key=child.operation_key, step_id=started.step_id
    )
    return Event(child_started=told)


def of_step(ledger: Ledger, run: Run, step_id: str | None) -> list[Run]:
    """Its open children. None stands for all steps."""
    work = run.open_work
    own = [it for key, it in work.children.items() if step_id in (None, work.waits[key].step_id)]
    found = [ledger.relative(each.kin) for each in own]
    return [child for child in found if child]


def report(ledger: Ledger, parent: Run, child: Run, terminal: Event) -> list[Event]:
    """Settles an ended child's account, and gives the events that tell its parent."""
    assert child.open_work.origin is not None
    wait_id, work, acted = (
        child.open_work.origin.wait_id,
        parent.open_work,
        child.open_work.has_commands,
    )
    del work.children[wait_id]
    if acted:
        work.has_commands = True
        work.acted |= {wait_id} & work.calls.keys()
    budgets.take_back(ledger, parent, child)
    ledger.parents_to_review[parent.id] = parent
    code = (
        Code.RUN_CANCELLED if child.status == Status.CANCELLED else terminal.run_failed.error.code
    )
    ended = WaitEnded(
        wait_id=wait_id, outcome=events_pb2.WORK_ITEM_OUTCOME_HAPPENED, child_ran_commands=acted
    )
    told = events_pb2.ChildEnded(child_run_id=child.id, error_code=code or None)
    return [Event(child_ended=told), Event(wait_ended=ended)]


def release_held(ledger: Ledger) -> None:
    """After a whole change, so that no share takes what the rest of it was found room for."""
    while ledger.parents_to_review:
        _, parent = ledger.parents_to_review.popitem()
        if not parent.ended_at:
            _release_held(ledger, parent)


def _release_held(ledger: Ledger, parent: Run) -> None:
    """In order. One whose share is not free waits while a sibling may yet give something back."""
    work = parent.open_work
    held = sorted((each for each in work.children.values() if each.is_held), key=lambda c: c.since)
    for running, entry in enumerate(held, len(work.children) - len(held)):
        if 0 < work.parallel <= running:
            return
        share = budgets.share_of(ledger, parent, entry.asked)
        if (running and share != entry.asked) or not (child := ledger.relative(entry.kin)):
            return
        budgets.reserve(ledger, parent, share)
        budgets.open_purses(child, share)
        entry.is_held, child.blocked_by = False, None
        ledger.mark_changed(child)
        ledger.has_news_for_workers = True
