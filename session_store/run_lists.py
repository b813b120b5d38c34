"""Pages of runs. Not every filter has an index, so a page looks at only so many."""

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


def _page(indexed: str) -> str:
    """The last run that is looked at comes too, whether it fits or not, to give the cursor."""
    return f"""
    SELECT {RUN_COLUMNS}, NULL, fits AND NOT {is_gone("session_id")}, place = {_MOST_LOOKED_AT}
    FROM (
        SELECT *, row_number() OVER (ORDER BY id DESC) AS place,
            tenant = $2 AND status = ANY($4) AND $5 IN ('', operation_key) AND $6 IN ('', actor_id)
                AS fits
        FROM session_store.runs WHERE {indexed} = $1 AND id < $3
        ORDER BY id DESC LIMIT {_MOST_LOOKED_AT}
    ) AS recent
    WHERE fits OR place = {_MOST_LOOKED_AT} ORDER BY recent.id DESC LIMIT $7
    """


_OF_TENANT, _OF_ACTOR = _page("tenant"), _page("actor_id")
_OF_STATUS = _page("(tenant || '/' || replace(nullif(status, 'completed'), 'parked', 'running'))")


def _narrowest(tenant: str, actor_id: str, statuses: list[Status]) -> tuple[str, str]:
    """A statement, and its key. Open runs are few, however long an actor's history is."""
    match statuses:
        case [Status.ACCEPTED | Status.RUNNING] | [Status.RUNNING, Status.PARKED]:
            return _OF_STATUS, f"{tenant}/{statuses[0]}"
        case [Status.FAILED | Status.CANCELLED] if not actor_id:
            return _OF_STATUS, f"{tenant}/{statuses[0]}"
    return (_OF_ACTOR, actor_id) if actor_id else (_OF_TENANT, tenant)


async def find_runs(
    database: Database, codec: Codec, tenant: str, wanted: runs_pb2.ListRunsRequest
) -> runs_pb2.ListRunsResponse:
    statuses = _STORED_AS.get(wanted.status, [])
    rows = await database.fetch(
        *_narrowest(tenant, wanted.actor_id, statuses),
        tenant,
        wanted.cursor,
        statuses,
        wanted.operation_key,
        wanted.actor_id,
        wanted.limit + 1,
    )
    looked_at = rows[: wanted.limit]
    runs = (codec.run(columns).describe() for *columns, fits, _ in looked_at if fits)
    has_more = len(rows) > wanted.limit or (rows and rows[-1][-1])
    return runs_pb2.ListRunsResponse(
        runs=(run for run in runs if wanted.status in (0, run.status)),
        next_cursor=looked_at[-1][0] if has_more else None,
    )
