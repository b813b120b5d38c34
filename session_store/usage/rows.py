"""Usage's part in the two statements of a batch."""

from collections.abc import Iterable, Sequence
from typing import Any

from backstay.internal.store.v1.changes_pb2 import Change
from session_store.ledger.meters import Attempt, Limit
from session_store.ledger.state import Ledger
from session_store.tables import Row, Table

ATTEMPTS = Table(
    "attempts",
    """
    tenant text, run_id uuid, sequence int8, step_id text, actor_id text, operation_key text,
    deployment text, served bool, source int2, input_tokens int8, output_tokens int8,
    cached_tokens int8, reasoning_tokens int8, first_token_seconds float8, input_price int8,
    cached_price int8, output_price int8, cost numeric, estimated_tokens int8,
    estimated_cost numeric, pages int8, audio_seconds float8, characters int8
    """,
)

_GROUP = "tenant text, day date, actor_id text, operation_key text, deployment text"
_SUMS = """
    attempts int8, unserved_attempts int8, unknown_attempts int8, unpriced_attempts int8,
    input_tokens int8, output_tokens int8, cached_tokens int8, reasoning_tokens int8, cost numeric,
    estimated_tokens int8, estimated_cost numeric, timed_attempts int8, first_token_seconds float8,
    pages int8, audio_seconds float8, characters int8
"""
SUM_COLUMNS = [column.split()[0] for column in _SUMS.split(",")]
_DAILY_USAGE = Table("daily_usage", f"{_GROUP}, {_SUMS}")


class _Shares(Table):
    """Adds a batch's share to each limit that still exists.

    It gives null, which the column refuses, only when another replica has taken what the batch
    relied on or has begun the next period. The batch is then judged again.
    """

    def insert(self, first_parameter: int) -> str:
        kept = "(stored.resets_at = share.resets_at)::int"
        taken = f"stored.used * {kept} + stored.reserved + share.taken_before_grant"
        return f"""
        UPDATE {self.name} AS stored SET
            resets_at = CASE
                WHEN stored.resets_at <= share.resets_at AND coalesce({taken} < amount, true)
                THEN share.resets_at
            END,
            used = stored.used * {kept} + share.used,
            estimated = stored.estimated * {kept} + share.estimated,
            reserved = stored.reserved + share.reserved
        FROM {self.unnest(first_parameter)}
            AS share (id, resets_at, used, estimated, reserved, taken_before_grant)
        WHERE stored.id = share.id
        """


_SHARES = _Shares(
    "limits",
    """
    id uuid, resets_at timestamptz, used numeric, estimated numeric, reserved numeric,
    taken_before_grant numeric
    """,
)

ON_CONFLICT = {
    ATTEMPTS: "",
    _DAILY_USAGE: "ON CONFLICT (tenant, day, actor_id, operation_key, deployment) DO UPDATE SET "
    + ", ".join(
        f"{name} = coalesce(stored.{name} + excluded.{name}, stored.{name}, excluded.{name})"
        for name in SUM_COLUMNS
    ),
    _SHARES: "",
}


def end_of(period: str) -> str:
    start = f"date_trunc({period}, now() AT TIME ZONE 'UTC')"
    return f"({start} + ('1 ' || {period})::interval) AT TIME ZONE 'UTC'"


# A limit as it stands now, also when nothing has been counted since its period ended.
LIMIT_COLUMNS = f"""
    id::text, tenant, actor_id, measure, period, greatest(resets_at, {end_of("period")}),
    amount, ceiling, used * (resets_at > now())::int, estimated * (resets_at > now())::int, reserved
"""


def select_limits(parameter: int) -> str:
    """Those of the runs in `concerned`, and of the subjects that `newcomers` gives."""
    return f"""ARRAY(
        SELECT ({LIMIT_COLUMNS}) FROM session_store.limits WHERE subject = ANY(
            ${parameter}::text[] || ARRAY(
                SELECT unnest(ARRAY[tenant || '/', tenant || '/' || actor_id]) FROM concerned
            )
        )
    )"""


def newcomers(changes: Sequence[Change]) -> list[str]:
    return subjects((c.admit.tenant, c.admit.actor_id) for c in changes if c.HasField("admit"))


def subjects(actors: Iterable[tuple[str, str]]) -> list[str]:
    """Whose limits bind these actors, each of whom is given after their tenant."""
    return [f"{tenant}/{each}" for tenant, actor_id in set(actors) for each in ("", actor_id)]


def read_limit(row: Row) -> Limit:
    counts: list[Any] = [None if count is None else int(count) for count in row[6:]]
    return Limit(*row[:6], *counts)


def limits_by_subject(rows: Iterable[Row]) -> dict[tuple[str, str], list[Limit]]:
    limits: dict[tuple[str, str], list[Limit]] = {}
    for limit in map(read_limit, rows):
        limits.setdefault((limit.tenant, limit.actor_id), []).append(limit)
    return limits


def usage_rows(ledger: Ledger) -> dict[Table, list[Row]]:
    """The rows that replicas share are in order, so that their batches cannot deadlock."""
    shares = (
        (it.id, it.resets_at, it.more_used, it.more_estimated, it.more_reserved, taken)
        for limits in ledger.limits.values()
        for it in limits
        if (taken := it.taken_before_grant) is not None or it.more_used or it.more_reserved
    )
    groups: dict[tuple[Any, ...], list[Row]] = {}
    day = ledger.now.date()
    for attempt in ledger.attempts:
        group = (attempt.tenant, day, attempt.actor_id, attempt.operation_key, attempt.deployment)
        groups.setdefault(group, []).append(_as_sums(attempt))
    return {
        ATTEMPTS: [*ledger.attempts],
        _DAILY_USAGE: [
            (*group, *map(_sum_of_known, zip(*groups[group], strict=True)))
            for group in sorted(groups)
        ],
        _SHARES: [*sorted(shares)],
    }


def _as_sums(attempt: Attempt) -> Row:
    return (
        1,
        not attempt.served,
        attempt.is_unknown,
        attempt.served and attempt.input_price is None,
        attempt.input_tokens,
        attempt.output_tokens,
        attempt.cached_tokens,
        attempt.reasoning_tokens,
        attempt.cost,
        attempt.estimated_tokens,
        attempt.estimated_cost,
        attempt.first_token_seconds is not None,
        attempt.first_token_seconds,
        attempt.pages,
        attempt.audio_seconds,
        attempt.characters,
    )


def _sum_of_known(values: tuple[Any, ...]) -> Any:
    return None if values.count(None) == len(values) else sum(filter(None, values))
