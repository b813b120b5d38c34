"""Pages of runs. No index holds a filter, so a page looks at only so many."""

from backstay.agent.v1 import runs_pb2
from backstay.shared.storage.database import Database
from session_store.ledger.records import Status
from session_store.sessions.lineage import is_gone
from session_store.tables import RUN_COLUMNS, Codec

_MOST_LOOKED_AT = 10_000

# A run that waits for a person may still have its holder. Its description tells them apart.
_WAITING = [Status.RUNNING, Status.PARKED]
_STORED_AS = {
    runs_pb2.RUN_STATUS_UNSPECIFIED: list(Status),
    runs_pb2.RUN_STATUS_ACCEPTED: [Status.ACCEPTED],
    runs_pb2.RUN_STATUS_RUNNING: [Status.RUNNING],
    runs_pb2.RUN_STATUS_AWAITING_APPROVAL: _WAITING,
    runs_pb2.RUN_STATUS_WAITING: _WAITING,
    runs_pb2.RUN_STATUS_COMPLETED: [Status.COMPLETED],
    runs_pb2.RUN_STATUS_FAILED: [Status.FAILED],
    runs_pb2.RUN_STATUS_CANCELLED: [Status.CANCELLED],
}


def _page(owner: str) -> str:
    """The last run that is looked at comes too, whether it fits or not, to give the cursor."""
    return f"""
    SELECT {RUN_COLUMNS}, NULL, fits AND NOT {is_gone("session_id")}, place = {_MOST_LOOKED_AT}
    FROM (
        SELECT *, row_number() OVER (ORDER BY id DESC) AS place,
            tenant = $2 AND status = ANY($4) AND $5 IN ('', operation_key) AS fits
        FROM session_store.runs WHERE {owner} = $1 AND id < $3
        ORDER BY id DESC LIMIT {_MOST_LOOKED_AT}
    ) AS recent
    WHERE fits OR place = {_MOST_LOOKED_AT} ORDER BY recent.id DESC LIMIT $6
    """


_OF_TENANT, _OF_ACTOR = _page("tenant"), _page("actor_id")


async def find_runs(
    database: Database, codec: Codec, tenant: str, wanted: runs_pb2.ListRunsRequest
) -> runs_pb2.ListRunsResponse:
    rows = await database.fetch(
        _OF_ACTOR if wanted.actor_id else _OF_TENANT,
        wanted.actor_id or tenant,
        tenant,
        wanted.cursor,
        _STORED_AS.get(wanted.status, []),
        wanted.operation_key,
        wanted.limit + 1,
    )
    looked_at = rows[: wanted.limit]
    runs = (codec.run(columns).describe() for *columns, fits, _ in looked_at if fits)
    has_more = len(rows) > wanted.limit or (rows and rows[-1][-1])
    return runs_pb2.ListRunsResponse(
        runs=(run for run in runs if wanted.status in (0, run.status)),
        next_cursor=looked_at[-1][0] if has_more else None,
    )
