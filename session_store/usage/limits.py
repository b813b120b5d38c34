"""The management of limits. The ledger enforces them."""

from backstay.agent.v1 import usage_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.metering_pb2 import LimitManager
from backstay.shared.audit import facts_json
from backstay.shared.ids import checked_id, new_id, not_found
from backstay.shared.money import UNITS, read_money, write_money
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.storage.database import Database
from session_store.audit.log import AuditLog
from session_store.ledger.meters import Measure
from session_store.tables import Row
from session_store.usage.grouping import whose
from session_store.usage.rows import LIMIT_COLUMNS, end_of, read_limit

_MEASURES = {usage_pb2.Measure.Value(f"MEASURE_{each.name}"): each for each in Measure}
_PERIODS = {
    number: name.removeprefix("PERIOD_").lower()
    for name, number in usage_pb2.Period.items()
    if number
}
# What was used, less the estimates, and then the estimates. Runs are counted only under a limit.
_SO_FAR = {
    Measure.RUNS: ("0", "0"),
    Measure.TOKENS: ("coalesce(input_tokens, 0) + coalesce(output_tokens, 0)", "estimated_tokens"),
    Measure.COST: ("cost", "estimated_cost"),
}

_FIND = f"SELECT {LIMIT_COLUMNS} FROM session_store.limits WHERE id = $1"
_REMOVE = """
WITH done AS (
    DELETE FROM session_store.limits WHERE id = $1 AND ($2 OR ceiling IS NULL) RETURNING id
)
"""


def _put_statement(actor_id: str, measure: Measure) -> str:
    """A new budget starts from what its period has used so far."""
    known, estimated = (f"coalesce(sum({each}), 0)" for each in _SO_FAR[measure])
    put = f"""
    INSERT INTO session_store.limits AS stored (
        tenant, actor_id, id, measure, period, amount, ceiling, resets_at, used, estimated, reserved
    )
    SELECT $1, $2, $3, $4, $5, $6, $7, {end_of("$5")}, {known} + {estimated}, {estimated}, 0
    FROM session_store.daily_usage
    WHERE {whose(actor_id)} AND day >= date_trunc($5, now() AT TIME ZONE 'UTC')::date
    ON CONFLICT (subject, measure, period) DO UPDATE
    SET amount = excluded.amount, ceiling = coalesce(excluded.ceiling, stored.ceiling)
    WHERE excluded.amount <= coalesce(excluded.ceiling, stored.ceiling, excluded.amount)
    RETURNING {LIMIT_COLUMNS}
    """
    return f"WITH done AS ({put})"


async def read_limits(
    database: Database, asked: usage_pb2.ListLimitsRequest
) -> usage_pb2.ListLimitsResponse:
    limit = checked_limit(asked, default=100)
    statement = f"""
    SELECT {LIMIT_COLUMNS} FROM session_store.limits WHERE {whose(asked.actor_id)} AND id < $3
    ORDER BY limits.id DESC LIMIT $4
    """
    rows = await database.fetch(
        statement, asked.tenant, asked.actor_id, checked_cursor(asked), limit + 1
    )
    return usage_pb2.ListLimitsResponse(
        limits=[_describe(tuple(row)) for row in rows[:limit]],
        next_cursor=rows[limit - 1][0] if len(rows) > limit else None,
    )


async def put_limit(
    audit_log: AuditLog, asked: usage_pb2.SetLimitRequest, manager: LimitManager
) -> usage_pb2.Limit:
    measure, period, amount = _checked(asked)
    rows = await audit_log.fetch(
        _action(manager, asked.tenant, asked.actor_id, measure, period, amount=asked.amount),
        _put_statement(asked.actor_id, measure),
        *(asked.tenant, asked.actor_id, new_id(), measure, period, amount),
        amount if manager.is_operator else None,
    )
    if not rows:
        raise BackstayError(Code.FORBIDDEN, "Only the operator may raise a limit past its ceiling.")
    return _describe(tuple(rows[0]))


async def remove_limit(
    database: Database, audit_log: AuditLog, limit_id: str, manager: LimitManager
) -> None:
    row = await database.fetch_row(_FIND, checked_id(limit_id, "limit"))
    if row is None or not (manager.is_operator or row["tenant"] == manager.tenant):
        raise not_found("limit")
    removal = _action(manager, row["tenant"], row["actor_id"], row["measure"], row["period"])
    if not await audit_log.fetch(removal, _REMOVE, limit_id, manager.is_operator):
        if manager.is_operator or row["ceiling"] is None:
            raise not_found("limit")
        raise BackstayError(Code.FORBIDDEN, "Only the operator may remove a limit that they set.")


def _action(
    manager: LimitManager, tenant: str, actor_id: str, measure: str, period: str, **facts: str
) -> Action:
    action = manager.action
    action.tenant, action.target = tenant, actor_id or tenant
    scope = "actor" if actor_id else "tenant"
    action.facts_json = facts_json({"scope": scope, "measure": measure, "period": period, **facts})
    return action


def _checked(asked: usage_pb2.SetLimitRequest) -> tuple[Measure, str, int]:
    measure, period = _MEASURES.get(asked.measure), _PERIODS.get(asked.period)
    units = read_money(asked.amount)
    if measure is None:
        mistake = "`measure` must be runs, tokens or cost."
    elif period is None or (measure != Measure.RUNS and period not in ("day", "month")):
        mistake = "`period` must be day or month, or for runs also minute or hour."
    elif units is None or (measure != Measure.COST and units % UNITS):
        mistake = "`amount` must be a whole number under 10^15. A cost may have 6 decimals."
    else:
        return measure, period, units if measure == Measure.COST else units // UNITS
    raise BackstayError(Code.INVALID_INPUT, mistake)


def _describe(row: Row) -> usage_pb2.Limit:
    limit = read_limit(row)
    write = write_money if limit.measure == Measure.COST else str
    return usage_pb2.Limit(
        limit_id=limit.id,
        tenant=limit.tenant,
        actor_id=limit.actor_id or None,
        measure=usage_pb2.Measure.Value(f"MEASURE_{limit.measure.upper()}"),
        period=usage_pb2.Period.Value(f"PERIOD_{limit.period.upper()}"),
        amount=write(limit.amount),
        ceiling=None if limit.ceiling is None else write(limit.ceiling),
        used=write(limit.used),
        estimated=write(limit.estimated),
        reserved=write(limit.reserved),
        left=write(limit.left),
        resets_at=limit.resets_at,  # type: ignore[arg-type]
    )
