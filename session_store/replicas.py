"""The processes that execute runs, as their heartbeats show them."""

from backstay.admin.v1.releases_pb2 import Replica, ReplicaState
from backstay.shared.storage.database import Database
from session_store.workers import LEASE_SECONDS

# A tool host is a worker too, which neither takes runs nor holds any.
_READ = f"""
WITH running AS MATERIALIZED (
    SELECT worker_id, count(*) AS runs FROM session_store.runs
    WHERE status = 'running' GROUP BY worker_id
)
SELECT
    id::text,
    runtime,
    CASE WHEN expires_at <= now() THEN 'LOST' WHEN takes_runs THEN 'SERVING' ELSE 'DRAINING' END,
    expires_at - interval '{LEASE_SECONDS} s',
    coalesce((SELECT runs FROM running WHERE worker_id = id), 0)
FROM session_store.workers
WHERE takes_runs OR (expires_at > now() AND id IN (SELECT worker_id FROM running))
ORDER BY id DESC LIMIT 500
"""


async def read_replicas(database: Database) -> list[Replica]:
    return [
        Replica(
            replica_id=worker,
            runtime=runtime,
            state=ReplicaState.Value(f"REPLICA_STATE_{state}"),
            heard_at=at,
            runs=n,
        )
        for worker, runtime, state, at, n in await database.fetch(_READ)
    ]
