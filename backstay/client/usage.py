"""Usage and limits: the records, and the calls that give them. Money is an exact decimal string."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from backstay.agent.v1 import usage_pb2
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, deletion, field_of, listing
from backstay.client.mirrors import mirrors
from backstay.client.records import Usage

Measure = Literal["runs", "tokens", "cost"]
Period = Literal["minute", "hour", "day", "month"]


@mirrors(usage_pb2.UsageTotal)
class UsageTotal:
    """One group of attempts. A sum covers those for which it is known, and is None if none."""

    period: str | None
    operation_key: str | None
    actor_id: str | None
    deployment: str | None
    attempts: int
    unserved_attempts: int
    unknown_attempts: int
    unpriced_attempts: int
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    cost: str | None
    estimated_tokens: int
    estimated_cost: str | None
    mean_first_token_seconds: float | None
    pages: int | None
    audio_seconds: float | None
    characters: int | None


@mirrors(usage_pb2.Price)
class Price:
    """For a million tokens."""

    input: str
    cached: str
    output: str


@mirrors(usage_pb2.Attempt)
class Attempt:
    """One request to a model."""

    run_id: str
    sequence: int
    step_id: str
    actor_id: str
    operation_key: str
    deployment: str
    ended_at: datetime
    served: bool
    usage: Usage
    first_token_seconds: float | None
    price: Price | None
    cost: str | None
    estimated_tokens: int
    estimated_cost: str | None


@mirrors(usage_pb2.Limit)
class Limit:
    """A rate limit or a budget. Without an `actor_id`, the whole tenant shares it."""

    limit_id: str
    tenant: str
    actor_id: str | None
    measure: Measure
    period: Period
    amount: str
    ceiling: str | None
    used: str
    estimated: str
    reserved: str
    left: str
    resets_at: datetime


def report_usage(
    *by: str,
    since: date | str | None = None,
    until: date | str | None = None,
    actor_id: str | None = None,
    tenant: str | None = None,
    page_size: int | None = None,
) -> Call[Page[UsageTotal]]:
    """Iterates over totals by "operation", "actor", "deployment", and "day" or "month".

    The days are in UTC, and include both ends. The default is this month.
    """
    return listing(
        usage_pb2.ReportUsageRequest,
        "totals",
        by=",".join(by),
        since=since and str(since),
        until=until and str(until),
        actor_id=actor_id,
        tenant=tenant,
        limit=page_size,
    )


def list_attempts(
    *,
    run_id: str | None = None,
    actor_id: str | None = None,
    tenant: str | None = None,
    page_size: int | None = None,
) -> Call[Page[Attempt]]:
    """Iterates over model attempts, the newest run's first."""
    whose = {"run_id": run_id, "actor_id": actor_id, "tenant": tenant}
    return listing(usage_pb2.ListAttemptsRequest, "attempts", limit=page_size, **whose)


def list_limits(
    *, actor_id: str | None = None, tenant: str | None = None, page_size: int | None = None
) -> Call[Page[Limit]]:
    """Iterates over limits, with what is used and what is left."""
    whose = {"actor_id": actor_id, "tenant": tenant}
    return listing(usage_pb2.ListLimitsRequest, "limits", limit=page_size, **whose)


def set_limit(
    amount: int | Decimal | str,
    measure: Measure,
    period: Period,
    *,
    actor_id: str | None = None,
    tenant: str | None = None,
) -> Call[Limit]:
    """Makes or changes a limit on an actor, or else on a tenant, by default the caller's."""
    request = build(
        usage_pb2.SetLimitRequest,
        amount=f"{amount:f}" if isinstance(amount, Decimal) else str(amount),
        measure=measure,
        period=period,
        actor_id=actor_id,
        tenant=tenant,
    )
    return Call(request, field_of("limit"))


def delete_limit(limit_id: str) -> Call[None]:
    """Removes a limit."""
    request = build(usage_pb2.DeleteLimitRequest, limit_id=limit_id)
    return deletion(request)
