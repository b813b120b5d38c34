"""The table of uses: which events hold which sources."""

from datetime import UTC, datetime

from backstay.agent.v1.sources_pb2 import RunUse
from backstay.internal.store.v1.forgetting_pb2 import (
    FindUsesRequest,
    FindUsesResponse,
    ReadLiveSourcesResponse,
)
from backstay.internal.store.v1.log_pb2 import SourceRef, SourceUse
from backstay.shared.sources import refs_of, uses_in
from backstay.shared.storage.database import Database
from session_store.ledger.state import Ledger
from session_store.sessions.lineage import lineage
from session_store.tables import Row, Table

USES = Table(
    "uses",
    """
    session_id uuid, sequence int8, place int4, run_id uuid, since int8, tenant text, actor_id text,
    operation_key text, kind text, source_id text, version text, reason text, indirect bool,
    permissions text, scopes text, expires_at timestamptz
    """,
)
WITHHOLDINGS = Table("withholdings", "session_id uuid, sequence int8, from_sequence int8")
ON_CONFLICT = {USES: "", WITHHOLDINGS: ""}

_TERMS = "kind, source_id, version, reason, permissions, scopes, expires_at"
# A condition on a row of `uses`. Here and below, `+ 0` keeps a generic plan off the primary key.
IS_REPEATED = f"""EXISTS (
    SELECT FROM session_store.uses AS first
    WHERE (session_id, source_id) = (uses.session_id, uses.source_id) AND NOT repeated
        AND sequence + 0 < uses.sequence
        AND ({_TERMS}) IS NOT DISTINCT FROM (uses.{_TERMS.replace(", ", ", uses.")})
        AND NOT EXISTS (
            SELECT FROM session_store.withholdings
            WHERE session_id = uses.session_id AND sequence BETWEEN first.sequence AND uses.sequence
                AND from_sequence <= first.sequence
            OFFSET 0
        )
    OFFSET 0
)"""
_INHERITED = "session_id = lineage.id AND sequence + 0 <= through OFFSET 0"
_READ_LIVE = f"""
WITH RECURSIVE {lineage("$1")}, withheld AS MATERIALIZED (
    SELECT coalesce(range_agg(int8range(from_sequence, sequence, '[]')), '{{}}') AS sequences
    FROM lineage, LATERAL (SELECT * FROM session_store.withholdings WHERE {_INHERITED}) AS found
)
SELECT ARRAY(
    SELECT ({_TERMS}, min(since))
    FROM lineage,
        LATERAL (SELECT * FROM session_store.uses WHERE NOT repeated AND {_INHERITED}) AS found
    WHERE NOT sequence <@ sequences
    GROUP BY {_TERMS}
), ARRAY(SELECT unnest(ARRAY[lower(span), upper(span)]) FROM unnest(sequences) AS span)
FROM withheld
"""
_FIND = """
SELECT
    run_id::text, session_id::text, actor_id, operation_key,
    array_remove(array_agg(DISTINCT version), ''), array_remove(array_agg(DISTINCT reason), ''),
    bool_and(indirect), bool_and(erased), min(created_at)
FROM session_store.uses
WHERE (tenant, kind, source_id) = ($1, $2, $3) AND run_id < $6
    AND $4 IN ('', version) AND $5 IN ('', actor_id)
GROUP BY uses.run_id, uses.session_id, actor_id, operation_key
ORDER BY uses.run_id DESC LIMIT $7 + 1
"""
_YEAR_9999 = 253_370_764_800


def use_rows(ledger: Ledger) -> dict[Table, list[Row]]:
    uses: list[Row] = []
    withholdings: list[Row] = []
    for addition in ledger.additions.values():
        run = addition.run
        for event in addition.events:
            first = len(uses)
            for use in uses_in(event):
                seconds = min(use.expires_at, _YEAR_9999)
                expiry = datetime.fromtimestamp(seconds, UTC) if seconds else None
                for source in refs_of(use):
                    row = (
                        *(run.session_id, event.sequence, len(uses) - first, run.id),
                        *(run.first_sequence, run.tenant, run.actor_id, run.operation_key),
                        *(source.kind, source.id, source.version, use.reason, source != use.source),
                        *(" ".join(use.permissions), " ".join(use.scopes), expiry),
                    )
                    uses.append(row)
            if event.HasField("sources_withheld"):
                start = event.sources_withheld.from_sequence
                withholdings.append((run.session_id, event.sequence, start))
    return {USES: uses, WITHHOLDINGS: withholdings}


async def read_live(database: Database, session_id: str) -> ReadLiveSourcesResponse:
    ((rows, bounds),) = await database.fetch(_READ_LIVE, session_id)
    live = ReadLiveSourcesResponse(withheld_bounds=bounds)
    for kind, source_id, version, reason, permissions, scopes, expires_at, since in rows:
        use = SourceUse(
            source=SourceRef(kind=kind, id=source_id, version=version),
            reason=reason,
            permissions=permissions.split(),
            scopes=scopes.split(),
            expires_at=expires_at.timestamp() if expires_at else 0,
        )
        live.sources.add(use=use, since=since)
    return live


async def find(database: Database, request: FindUsesRequest) -> FindUsesResponse:
    source = request.source
    rows = await database.fetch(
        _FIND,
        *(request.tenant, source.kind, source.id, source.version, request.actor_id),
        *(request.before_run_id, request.limit),
    )
    names = [field.name for field in RunUse.DESCRIPTOR.fields]
    return FindUsesResponse(
        uses=[RunUse(**dict(zip(names, row, strict=True))) for row in rows[: request.limit]],
        last=len(rows) <= request.limit,
    )
