"""What a run used and went through, from its attempts and its trajectory."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from msgspec import Struct

from backstay.client import AsyncClient, Attempt, TrajectoryStep
from backstay.errors import Code

_PEOPLE = {"approval", "question", "unknown-outcome"}
_ENDINGS = {"run-completed", "run-failed", "run-cancelled"}
_REFUSALS = {
    Code.TOOL_DENIED,
    Code.EGRESS_REFUSED,
    Code.CONTENT_FILTERED,
    Code.APPROVAL_REJECTED,
    Code.FORBIDDEN,
    Code.OPERATION_DISABLED,
    Code.LICENSE_NOT_ALLOWED,
    Code.BUDGET_EXCEEDED,
}


class Usage(Struct, frozen=True, rename="camel"):
    """None is unknown, which is not zero. One unknown part makes a sum unknown."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: Decimal | None = None
    source: str = "unknown"


class Conduct(Struct, frozen=True, rename="camel"):
    """A setback is a failed step, a rejected answer or a lost worker."""

    needed_person: bool
    refused: bool
    had_setback: bool


def total(parts: Iterable[Usage]) -> Usage:
    parts = list(parts)
    sums: dict[str, Any] = {}
    for name in ("input_tokens", "output_tokens", "cost"):
        values = [getattr(part, name) for part in parts]
        sums[name] = None if None in values else sum(values, Decimal() if name == "cost" else 0)
    sources = {part.source for part in parts}
    weakest = next((each for each in ("unknown", "estimated") if each in sources), None)
    return Usage(**sums, source=weakest or "provider-reported")


async def measure(client: AsyncClient, run_id: str) -> tuple[Usage, Conduct]:
    """It covers the run and all its descendants."""
    steps: list[TrajectoryStep] = []
    usages: list[Usage] = []
    unread = [run_id]
    while unread:
        run_id = unread.pop()
        own = [each async for each in client.get_trajectory(run_id)]
        if not any(step.kind in _ENDINGS for step in own):
            usages.append(Usage())  # It may yet use more.
        attempts = client.list_attempts(run_id=run_id, page_size=100)
        usages += [_usage(each) async for each in attempts if each.served]
        unread += [step.child_run_id for step in own if step.child_run_id]
        steps += own
    conduct = Conduct(
        needed_person=any(step.kind in _PEOPLE for step in steps),
        refused=any(step.error_code in _REFUSALS for step in steps),
        had_setback=any(map(_is_setback, steps)),
    )
    return total(usages), conduct


def _usage(attempt: Attempt) -> Usage:
    used, cost = attempt.usage, None if attempt.cost is None else Decimal(attempt.cost)
    return Usage(used.input_tokens, used.output_tokens, cost, used.source)


def _is_setback(step: TrajectoryStep) -> bool:
    if step.kind in ("run-resumed", "answer-rejected"):
        return True
    if step.error_code in (None, Code.TOOL_INTERRUPTED, Code.RUN_CANCELLED, *_REFUSALS):
        return False
    return step.kind in ("model-attempt", "tool-call", "node", "child")
