"""What runs and attempts use, and whether their limits let them.

A request goes ahead while each budget has something left, and reserves its estimate there. Its
usage then takes the estimate's place. Where a count is missing, the estimate for it stands.
"""

from collections.abc import Iterable

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event, ModelRequested
from session_store.ledger import budgets as run_budgets
from session_store.ledger.meters import Attempt, Limit, Measure, Reservation
from session_store.ledger.records import Run
from session_store.ledger.state import Ledger


def require_allowance(ledger: Ledger, tenant: str, actor_id: str) -> None:
    """For a new run. What is only reserved may come back, so it refuses none."""
    _require_unspent(ledger, _limits(ledger, tenant, actor_id))


def count_run(ledger: Ledger, run: Run) -> None:
    for limit in _limits(ledger, run.tenant, run.actor_id):
        if limit.measure == Measure.RUNS:
            limit.grant(used=1)


def require_budget(ledger: Ledger, run: Run, events: Iterable[Event]) -> None:
    budgets = _budgets(ledger, run)
    earlier: list[Reservation] = []  # In this same append.
    for event in events if budgets else ():
        if not event.HasField("model_requested"):
            continue
        _require_unspent(ledger, budgets)
        request = event.model_requested
        for budget in budgets:
            if budget.measure == Measure.COST and not request.quote.HasField("price"):
                name = request.egress.deployment
                message = f"{_title(budget)} cannot measure {name!r}, which has no price."
                raise BackstayError(Code.BUDGET_UNMEASURABLE, message)
        for budget in budgets:
            if budget.left <= sum(_reserved(held, budget) for held in earlier):
                message = f"{_title(budget)} is reserved by attempts that are under way."
                raise BackstayError(Code.BUDGET_RESERVED, message)
        earlier.append(Reservation.of(request))


def reserve(ledger: Ledger, run: Run, request: ModelRequested) -> None:
    held = run.open_work.attempts[request.step_id] = Reservation.of(request)
    if run_budgets.applies(run):
        run_budgets.begin_attempt(ledger, run, held)
    for budget in _budgets(ledger, run):
        budget.grant(reserved=_reserved(held, budget))
        held.limit_ids.append(budget.id)


def settle(ledger: Ledger, run: Run, event: Event) -> None:
    held = run.open_work.attempts.pop(event.usage_reported.step_id, None)
    if held is None:
        if name := event.attempt.local_model:
            ledger.attempts.append(_attempt(run, Reservation(name, 0, 0, None, []), event))
        return
    attempt = _attempt(run, held, event)
    ledger.attempts.append(attempt)
    if run_budgets.applies(run):
        run_budgets.end_attempt(ledger, run, held, attempt)
    for budget in _budgets(ledger, run):
        if budget.measure == Measure.COST:
            charged, estimated = attempt.charged_cost, attempt.estimated_cost or 0
        else:
            charged, estimated = attempt.charged_tokens, attempt.estimated_tokens
        budget.more_used += charged
        budget.more_estimated += estimated
        if budget.id in held.limit_ids:
            budget.more_reserved -= _reserved(held, budget)


def _attempt(run: Run, held: Reservation, event: Event) -> Attempt:
    usage, facts = event.usage_reported.usage, event.attempt
    given = usage.input_tokens if usage.HasField("input_tokens") else None
    made = usage.output_tokens if usage.HasField("output_tokens") else None
    cached = usage.cached_tokens if usage.HasField("cached_tokens") else None
    cost, estimated_tokens, estimated_cost = None, 0, None
    if given is not None and made is not None:
        cost = held.cost_of(given, made, cached or 0)
    elif not facts.unserved:
        likely_given = held.input_tokens if given is None else given
        likely_made = held.output_tokens if made is None else made
        estimated_tokens = likely_given + likely_made - (given or 0) - (made or 0)
        estimated_cost = held.cost_of(likely_given, likely_made, cached or 0)
    input_price, cached_price, output_price = held.price or (None, None, None)
    return Attempt(
        run.tenant,
        run.id,
        event.sequence,
        event.usage_reported.step_id,
        run.actor_id,
        run.operation_key,
        held.deployment,
        not facts.unserved,
        usage.source,
        given,
        made,
        cached,
        usage.reasoning_tokens if usage.HasField("reasoning_tokens") else None,
        facts.first_token_seconds if facts.HasField("first_token_seconds") else None,
        input_price,
        cached_price,
        output_price,
        cost,
        estimated_tokens,
        estimated_cost,
        usage.pages if usage.HasField("pages") else None,
        usage.audio_seconds if usage.HasField("audio_seconds") else None,
        usage.characters if usage.HasField("characters") else None,
    )


def _reserved(held: Reservation, budget: Limit) -> int:
    return held.cost if budget.measure == Measure.COST else held.tokens


def _limits(ledger: Ledger, tenant: str, actor_id: str) -> list[Limit]:
    return [*ledger.limits.get((tenant, actor_id), ()), *ledger.limits.get((tenant, ""), ())]


def _budgets(ledger: Ledger, run: Run) -> list[Limit]:
    if not ledger.limits:
        return []
    limits = _limits(ledger, run.tenant, run.actor_id)
    return [limit for limit in limits if limit.measure != Measure.RUNS]


def _require_unspent(ledger: Ledger, limits: list[Limit]) -> None:
    spent = [limit for limit in limits if limit.is_spent]
    if not spent:
        return
    # The one that holds out longest says when to come back.
    limit = max(spent, key=lambda each: (each.amount == 0, each.resets_at))
    code = Code.RATE_LIMITED if limit.measure == Measure.RUNS else Code.BUDGET_EXCEEDED
    if limit.amount == 0:
        raise BackstayError(code, f"{_title(limit)} is 0.", retryable=False)
    raise BackstayError(
        code,
        f"{_title(limit)} is used up until {limit.resets_at:%Y-%m-%d %H:%M} UTC.",
        retry_after=(limit.resets_at - ledger.now).total_seconds(),
    )


def _title(limit: Limit) -> str:
    whose = "actor" if limit.actor_id else "tenant"
    return f"The {whose}'s limit on {limit.measure} per {limit.period}"
