"""The budgets of runs. Each thing is paid from the nearest purse, up from the run that does it.

Nothing goes ahead unless all that it may use is free. A child's own purse is a share, reserved in
the one above it until the child ends. So a tree uses no more than its root's budget, unless a
provider counts more for a request than was quoted.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Budget, Event
from backstay.shared.money import write_money
from session_store.ledger.family import Amounts, Purse
from session_store.ledger.meters import Attempt, Reservation
from session_store.ledger.records import Run
from session_store.ledger.state import Ledger

CHILDREN = "children"
_COUNTED = {"model_requested": "attempts", "tool_requested": "tool_calls"}


def amounts_of(budget: Budget) -> Amounts:
    fields = budget.ListFields()
    return {key.name: value for key, value in fields if key.name not in ("seconds", "parallel")}


def open_purses(run: Run, amounts: Amounts) -> None:
    run.open_work.purses = {measure: Purse(amount) for measure, amount in amounts.items()}


def applies(run: Run) -> bool:
    return bool(run.open_work.purses or run.open_work.origin)


def require_room(ledger: Ledger, run: Run, events: Iterable[Event]) -> None:
    wanted: Counter[str] = Counter()
    unpriced = None
    for event in events:
        if measure := _COUNTED.get(event.WhichOneof("kind") or ""):
            wanted[measure] += 1
        if event.HasField("model_requested"):
            held = Reservation.of(event.model_requested)
            wanted.update(_quoted(held))
            unpriced = held.deployment if held.price is None else unpriced
        elif event.wait_started.HasField("child"):
            wanted[CHILDREN] += 1
    found = list(_purses(ledger, run, wanted))
    for measure, _, purse, amount in found:
        if measure == "cost" and unpriced is not None:
            message = f"The budget for cost cannot measure {unpriced!r}, which has no price."
            raise BackstayError(Code.BUDGET_UNMEASURABLE, message)
        # Only a model request can be put off until others have given something back.
        left = max(0, purse.amount - purse.used) if "attempts" in wanted else purse.free
        if amount > left:
            show = write_money if measure == "cost" else str
            message = (
                f"The budget for {measure} has {show(left)} left of {show(purse.amount)}, "
                f"and the next step may need {show(amount)}."
            )
            raise BackstayError(Code.BUDGET_EXCEEDED, message, retryable=False)
    for measure, _, purse, amount in found:
        if amount > purse.free:
            message = f"The budget for {measure} is reserved by work that is under way."
            raise BackstayError(Code.BUDGET_RESERVED, message)


def spend(ledger: Ledger, run: Run, used: Mapping[str, int]) -> None:
    for _, owner, purse, amount in _purses(ledger, run, used):
        purse.used += amount
        ledger.mark_changed(owner)


def reserve(ledger: Ledger, run: Run, amounts: Amounts, sign: int = 1) -> None:
    for _, owner, purse, amount in _purses(ledger, run, amounts):
        purse.reserved += sign * amount
        ledger.mark_changed(owner)


def begin_attempt(ledger: Ledger, run: Run, held: Reservation) -> None:
    spend(ledger, run, {"attempts": 1})
    reserve(ledger, run, _quoted(held))


def end_attempt(ledger: Ledger, run: Run, held: Reservation, attempt: Attempt) -> None:
    reserve(ledger, run, _quoted(held), -1)
    spend(ledger, run, {"tokens": attempt.charged_tokens, "cost": attempt.charged_cost})


def share_of(ledger: Ledger, parent: Run, asked: Amounts) -> Amounts:
    """As much of it as is free."""
    found = _purses(ledger, parent, asked)
    return asked | {measure: min(amount, purse.free) for measure, _, purse, amount in found}


def free(ledger: Ledger, run: Run) -> list[tuple[str, int]]:
    """What is free of each measure that binds the run."""
    work = run.open_work
    measures = dict.fromkeys((*work.purses, *(work.origin.payers if work.origin else ())), 0)
    return [(measure, purse.free) for measure, _, purse, _ in _purses(ledger, run, measures)]


def take_back(ledger: Ledger, parent: Run, child: Run) -> None:
    purses = child.open_work.purses
    reserve(ledger, parent, {measure: purse.amount for measure, purse in purses.items()}, -1)
    spend(ledger, parent, {measure: purse.used for measure, purse in purses.items()})


def _quoted(held: Reservation) -> Amounts:
    return {"tokens": held.tokens, "cost": held.cost}


def _purses(
    ledger: Ledger, run: Run, amounts: Mapping[str, int]
) -> Iterator[tuple[str, Run, Purse, int]]:
    """Those that pay for these, each with its measure, its run and its amount."""
    work = run.open_work
    for measure, amount in amounts.items():
        if measure in work.purses:
            yield measure, run, work.purses[measure], amount
        elif (payer := work.origin and work.origin.payers.get(measure)) and (
            owner := ledger.relative(payer)
        ):
            yield measure, owner, owner.open_work.purses[measure], amount
