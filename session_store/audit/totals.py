"""Totals by period: the hours that have been added up, and the few records that came since."""

from datetime import datetime

from backstay.admin.v1 import audit_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.shared.paging import checked_limit
from backstay.shared.storage.database import Database
from session_store.audit.queries import Cursors, checked_span, checked_word
from session_store.audit.records import DECISION

_MOST_AT_ONCE = 20_000
_UNITS = {
    messages.AUDIT_PERIOD_UNSPECIFIED: "day",
    messages.AUDIT_PERIOD_HOUR: "hour",
    messages.AUDIT_PERIOD_DAY: "day",
    messages.AUDIT_PERIOD_MONTH: "month",
}

_MOST_HOURS = {"hour": 1, "day": 24, "month": 31 * 24}

_UNCOUNTED = "FROM session_store.audit WHERE chain = chains.chain AND position > counted_through"
_AS_TOTALS = "tenant, date_trunc('hour', at, 'UTC') AS hour, action, " + ", ".join(
    f"({DECISION} = {messages.AuditDecision.Value(f'AUDIT_DECISION_{name.upper()}')})::int"
    f" * (repeats + 1) AS {name}"
    for name in ("allowed", "redacted", "refused")
)
_SUMS = "sum(allowed)::int8, sum(redacted)::int8, sum(refused)::int8"

# A chain commits in order, so nothing can turn up later behind `counted_through`.
_ADD_UP = f"""
WITH behind AS (
    SELECT * FROM session_store.audit_chains AS chains WHERE EXISTS (SELECT {_UNCOUNTED} OFFSET 0)
    ORDER BY chain FOR UPDATE SKIP LOCKED
), fresh AS (
    SELECT records.* FROM behind AS chains, LATERAL (
        SELECT chain, position, {_AS_TOTALS} {_UNCOUNTED} ORDER BY position LIMIT {_MOST_AT_ONCE}
    ) AS records
), added AS (
    INSERT INTO session_store.audit_totals AS stored
    SELECT tenant, hour, action, {_SUMS} FROM fresh GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    ON CONFLICT (tenant, hour, action) DO UPDATE SET
        allowed = stored.allowed + excluded.allowed,
        redacted = stored.redacted + excluded.redacted,
        refused = stored.refused + excluded.refused
)
UPDATE session_store.audit_chains AS chains SET counted_through = last
FROM (SELECT chain, max(position) AS last, count(*) FROM fresh GROUP BY chain) AS counted
WHERE chains.chain = counted.chain
RETURNING count
"""
# Each period gives a page at least one total, so it needs no hours but those of so many periods.
_READ = f"""
WITH RECURSIVE periods (start) AS (
    SELECT least($4::timestamptz, $6::timestamptz)
    UNION ALL
    SELECT (
        SELECT date_trunc($2, hour, 'UTC') FROM session_store.audit_totals
        WHERE tenant = $1 AND $5 IN ('', action) AND hour < start
            AND hour >= date_trunc('hour', $3::timestamptz, 'UTC')
        ORDER BY hour DESC LIMIT 1
    )
    FROM periods WHERE start IS NOT NULL
)
SELECT date_trunc($2, hour, 'UTC') AS start, action, {_SUMS} FROM (
    SELECT * FROM session_store.audit_totals
    WHERE hour >= coalesce((SELECT start FROM periods OFFSET $8 LIMIT 1), '-infinity')
        AND hour < $6 + make_interval(hours => $9)
    UNION ALL
    SELECT records.* FROM (SELECT * FROM session_store.audit_chains ORDER BY chain) AS chains,
        LATERAL (SELECT {_AS_TOTALS} {_UNCOUNTED} OFFSET 0) AS records
) AS hours
WHERE tenant = $1 AND hour >= date_trunc('hour', $3::timestamptz, 'UTC') AND hour < $4
    AND $5 IN ('', action)
    AND (date_trunc($2, hour, 'UTC') < $6 OR date_trunc($2, hour, 'UTC') = $6 AND action > $7)
GROUP BY 1, 2 ORDER BY 1 DESC, 2 LIMIT $8
"""


async def add_up(database: Database) -> None:
    while any(count == _MOST_AT_ONCE for (count,) in await database.fetch(_ADD_UP)):
        pass


async def read_totals(
    database: Database, cursors: Cursors, request: messages.ListAuditTotalsRequest
) -> messages.ListAuditTotalsResponse:
    if request.period not in _UNITS:
        raise BackstayError(Code.INVALID_INPUT, "The period must be hour, day or month.")
    limit, (since, until) = checked_limit(request, default=100), checked_span(request)
    after = cursors.read(request, tuple[datetime, str]) or (until, "")
    unit = _UNITS[request.period]
    wanted = (request.tenant, unit, since, until, checked_word(request, "action"))
    rows = await database.fetch(_READ, *wanted, *after, limit + 1, _MOST_HOURS[unit])
    return messages.ListAuditTotalsResponse(
        totals=[
            messages.AuditTotal(
                period_start=start,
                action=action,
                allowed=allowed,
                redacted=redacted,
                refused=refused,
            )
            for start, action, allowed, redacted, refused in rows[:limit]
        ],
        next_cursor=cursors.write(request, rows[limit - 1][:2]) if len(rows) > limit else None,
    )
