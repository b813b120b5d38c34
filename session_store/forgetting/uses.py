"""The table of uses: which events hold which sources."""

from datetime import UTC, datetime

from backstay.internal.store.v1.forgetting_pb2 import ReadLiveSourcesResponse
from backstay.internal.store.v1.log_pb2 import SourceRef, SourceUse
from backstay.shared.sources import uses_in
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

_INHERITED = "WHERE session_id = lineage.id AND sequence <= through OFFSET 0"
_READ_LIVE = f"""
WITH RECURSIVE {lineage("$1")}, withheld AS MATERIALIZED (
    SELECT coalesce(range_agg(int8range(from_sequence, sequence, '[]')), '{{}}') AS sequences
    FROM lineage, LATERAL (SELECT * FROM session_store.withholdings {_INHERITED}) AS found
)
SELECT ARRAY(
    SELECT (kind, source_id, version, reason, permissions, scopes, expires_at, min(since))
    FROM lineage, LATERAL (SELECT * FROM session_store.uses {_INHERITED}) AS found
    WHERE NOT sequence <@ sequences
    GROUP BY kind, source_id, version, reason, permissions, scopes, expires_at
), ARRAY(SELECT unnest(ARRAY[lower(span), upper(span)]) FROM unnest(sequences) AS span)
FROM withheld
"""


def use_rows(ledger: Ledger) -> dict[Table, list[Row]]:
    uses: list[Row] = []
    withholdings: list[Row] = []
    for addition in ledger.additions.values():
        run = addition.run
        for event in addition.events:
            first = len(uses)
            for use in uses_in(event):
                expiry = datetime.fromtimestamp(use.expires_at, UTC) if use.expires_at else None
                for source in (use.source, *use.derived_from):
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
