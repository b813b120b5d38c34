"""Reads of what was used. An empty actor id stands for the whole tenant."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, date, datetime
from typing import Any

from backstay.agent.v1 import usage_pb2
from backstay.agent.v1.events_pb2 import Usage
from backstay.errors import BackstayError, Code
from backstay.shared.ids import checked_id, is_id
from backstay.shared.money import TOKENS_PER_PRICE, write_money
from backstay.shared.paging import AFTER_EVERY_ID, bad_cursor, checked_limit
from backstay.shared.storage.database import Database
from session_store.usage.grouping import KEYS, totals_statement, whose
from session_store.usage.rows import ATTEMPTS

_COUNTS: tuple[str, ...] = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
_COUNTS += ("pages", "audio_seconds", "characters")
_BEFORE_EVERY_ID = "00000000-0000-0000-0000-000000000000"

_OF_RUNS = f"""
SELECT
    count(*) AS attempts,
    count(*) FILTER (WHERE NOT served) AS unserved_attempts,
    count(*) FILTER (
        WHERE served
            AND num_nonnulls(input_tokens + output_tokens, pages, audio_seconds, characters) = 0
    ) AS unknown_attempts,
    count(*) FILTER (WHERE served AND input_price IS NULL) AS unpriced_attempts,
    count(first_token_seconds) AS timed_attempts,
    {", ".join(f"sum({name}) AS {name}" for name in (*_COUNTS, "cost", "first_token_seconds"))},
    sum(estimated_tokens) AS estimated_tokens, sum(estimated_cost) AS estimated_cost
FROM session_store.attempts WHERE tenant = $1 AND run_id = ANY($2)
"""


async def read_totals(
    database: Database, asked: usage_pb2.ReportUsageRequest
) -> usage_pb2.ReportUsageResponse:
    limit = checked_limit(asked, default=100)
    until = _day("until", asked.until) or datetime.now(UTC).date()
    since = _day("since", asked.since) or until.replace(day=1)
    if since > until:
        raise BackstayError(Code.INVALID_INPUT, "`since` is after `until`.")
    statement = totals_statement(asked.actor_id, asked.by)
    after, period_began = _place_of(asked.cursor)
    since = max(since, period_began)
    rows = await database.fetch(
        statement, asked.tenant, asked.actor_id, since, until, after, limit + 1
    )
    last = "\n".join(rows[limit - 1]["keys"]) if len(rows) > limit else None
    return usage_pb2.ReportUsageResponse(
        totals=[_total(dict(row)) for row in rows[:limit]],
        next_cursor=last and urlsafe_b64encode(last.encode()).decode(),
    )


async def total_of_attempts(
    database: Database, tenant: str, run_ids: list[str]
) -> usage_pb2.UsageTotal:
    (row,) = await database.fetch(_OF_RUNS, tenant, run_ids)
    return _total({"keys": [""] * len(KEYS), **row})


def _day(name: str, text: str) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise BackstayError(Code.INVALID_INPUT, f"`{name}` must be a day, as YYYY-MM-DD.") from None


def _place_of(cursor: str) -> tuple[list[str], date]:
    """The keys of the last total that was given, and the first day of its period."""
    if not cursor:
        return [], date.min
    try:
        keys = urlsafe_b64decode(cursor).decode().split("\n")
        began = date.fromisoformat(f"{keys[0]}-01"[:10]) if keys[0] else date.min
    except ValueError:
        raise bad_cursor() from None
    if len(keys) != len(KEYS) or not all(map(str.isprintable, keys)):
        raise bad_cursor()
    return keys, began


def _total(row: dict[str, Any]) -> usage_pb2.UsageTotal:
    keys = {name: key for name, key in zip(KEYS, row.pop("keys"), strict=True) if key}
    seconds, timed = row.pop("first_token_seconds"), row.pop("timed_attempts")
    costs, audio_seconds = _take_costs(row), row.pop("audio_seconds")
    audio_seconds = audio_seconds and round(audio_seconds, 3)
    counts: dict[str, Any] = {name: int(count) for name, count in row.items() if count is not None}
    mean = seconds / int(timed) if timed else None
    return usage_pb2.UsageTotal(
        **keys | costs | counts, audio_seconds=audio_seconds, mean_first_token_seconds=mean
    )


def _take_costs(row: dict[str, Any]) -> dict[str, Any]:
    costs = {name: row.pop(name) for name in ("cost", "estimated_cost")}
    return {name: write_money(int(cost)) for name, cost in costs.items() if cost is not None}


async def read_attempts(
    database: Database, asked: usage_pb2.ListAttemptsRequest
) -> usage_pb2.ListAttemptsResponse:
    limit, oldest = checked_limit(asked, default=20), _BEFORE_EVERY_ID
    run_id, _, sequence = (asked.cursor or f"{AFTER_EVERY_ID}.0").partition(".")
    if not (is_id(run_id) and re.fullmatch("[0-9]{1,18}", sequence)):
        raise bad_cursor()
    before = (run_id, int(sequence))
    if asked.run_id:
        oldest = checked_id(asked.run_id, "run")
        before = min(before, (oldest, 2**63 - 1))
    statement = f"""
    SELECT {ATTEMPTS.columns(without=["tenant"])}, ended_at FROM session_store.attempts AS stored
    WHERE {whose(asked.actor_id)} AND run_id BETWEEN $3 AND $4 AND (run_id < $4 OR sequence < $5)
    ORDER BY stored.run_id DESC, sequence DESC LIMIT $6
    """
    rows = await database.fetch(statement, asked.tenant, asked.actor_id, oldest, *before, limit + 1)
    page = [_attempt(dict(row)) for row in rows[:limit]]
    following = f"{page[-1].run_id}.{page[-1].sequence}" if len(rows) > limit else None
    return usage_pb2.ListAttemptsResponse(attempts=page, next_cursor=following)


def _attempt(row: dict[str, Any]) -> usage_pb2.Attempt:
    usage = Usage(**{name: row.pop(name) for name in ("source", *_COUNTS)})
    price = {
        name: write_money(units * TOKENS_PER_PRICE)
        for name in ("input", "cached", "output")
        if (units := row.pop(f"{name}_price")) is not None
    }
    costs = _take_costs(row)
    return usage_pb2.Attempt(
        **row | costs, usage=usage, price=usage_pb2.Price(**price) if price else None
    )
