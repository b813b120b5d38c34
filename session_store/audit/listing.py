"""Pages of records, in the order of the index on tenant and time."""

from datetime import datetime
from typing import Any

from backstay.admin.v1 import audit_pb2 as messages
from backstay.shared.ids import is_id
from backstay.shared.paging import checked_limit
from backstay.shared.storage.database import Database
from session_store.audit.queries import Cursors, checked_span, checked_word
from session_store.audit.records import AUDIT, DECISION, Record

# No filter but the run has an index of its own, since each costs every record its bytes.
MOST_SCANNED = 20_000
EXPORT_RECORDS = 1000

_NEWEST_FIRST = "ORDER BY at DESC, chain DESC, position DESC"


def _page_of(records: str) -> str:
    return f"""
    SELECT {AUDIT.columns()}, wanted, place = {MOST_SCANNED} FROM (
        SELECT *, row_number() OVER ({_NEWEST_FIRST} ROWS UNBOUNDED PRECEDING) AS place,
            $6 IN ('', actor_id) AND $7 IN ('', action) AND $8 IN ('', target)
            AND $9 IN (0, {DECISION}) AS wanted
        FROM {records} AS records
        WHERE tenant = $1 AND at >= $2 AND at <= $3 AND (at, chain, position) < ($3, $4, $5)
        {_NEWEST_FIRST} LIMIT {MOST_SCANNED}
    ) AS scanned
    WHERE wanted OR place = {MOST_SCANNED}
    LIMIT $10
    """


_FIND = _page_of("session_store.audit")
_FIND_OF_RUN = _page_of("(SELECT * FROM session_store.audit WHERE run_id = $11 OFFSET 0)")
_EXPORT = f"""
SELECT {AUDIT.columns()} FROM session_store.audit
WHERE tenant = $1 AND at < $2 AND at >= $3 AND (at, chain, position) > ($3, $4, $5)
ORDER BY at, chain, position LIMIT {EXPORT_RECORDS}
"""
_NEXT_TENANT = "SELECT min(tenant) FROM session_store.audit WHERE tenant > $1"

Place = tuple[datetime, int, int]


async def find_records(
    database: Database, cursors: Cursors, request: messages.ListAuditRecordsRequest
) -> messages.ListAuditRecordsResponse:
    limit, (since, until) = checked_limit(request, default=50), checked_span(request)
    before = cursors.read(request, tuple[datetime, int, int]) or (until, -1, 0)
    filters = [checked_word(request, name) for name in ("actor_id", "action", "target")]
    if (run_id := checked_word(request, "run_id")) and not is_id(run_id):
        return messages.ListAuditRecordsResponse()
    statement, *run = (_FIND_OF_RUN, run_id) if run_id else (_FIND,)
    rows = await database.fetch(
        statement, request.tenant, since, *before, *filters, request.decision, limit + 1, *run
    )
    page = messages.ListAuditRecordsResponse(
        records=[_describe(row[:-2]) for row in rows[:limit] if row["wanted"]]
    )
    if len(rows) > limit or (rows and rows[-1][-1]):
        page.next_cursor = cursors.write(request, _place(rows[:limit][-1]))
    return page


async def export_records(
    database: Database, cursors: Cursors, request: messages.ExportAuditRecordsRequest
) -> messages.ExportAuditRecordsResponse:
    since, until = checked_span(request)
    start = (since, -1, 0)
    tenant, after = cursors.read(request, tuple[str, Place]) or (request.tenant, start)
    rows = await database.fetch(_EXPORT, tenant, until, *after)
    page = messages.ExportAuditRecordsResponse(records=map(_describe, rows))
    if len(rows) == EXPORT_RECORDS:
        page.next_cursor = cursors.write(request, (tenant, _place(rows[-1])))
    elif not request.tenant and (following := (await database.fetch(_NEXT_TENANT, tenant))[0][0]):
        page.next_cursor = cursors.write(request, (following, start))
    return page


def _place(row: Any) -> Place:
    return row["at"], row["chain"], row["position"]


def _describe(row: Any) -> messages.AuditRecord:
    record = Record(*row)
    allowed = (
        messages.AUDIT_DECISION_REDACTED if record.redactions else messages.AUDIT_DECISION_ALLOWED
    )
    return messages.AuditRecord(
        at=record.at,  # type: ignore[arg-type]
        tenant=record.tenant,
        actor_id=record.actor_id or None,
        action=record.action,
        target=record.target or None,
        run_id=record.run_id,
        decision=messages.AUDIT_DECISION_REFUSED if record.code else allowed,
        code=record.code or None,
        facts_json=record.facts.encode() or None,
        digest=record.digest.hex() or None,
        redactions=record.redactions,
        times=record.repeats + 1,
        chain=record.chain,
        position=record.position,
        link=record.link.hex(),
    )
