"""Workers' heartbeats, on the database's clock."""

import time

from backstay.internal.store.v1 import store_pb2
from backstay.internal.store.v1.store_pb2 import HeartbeatRequest, HeartbeatResponse, OpenRun
from backstay.shared.release import AGENT
from backstay.shared.storage.database import Database

LEASE_SECONDS = 3
_MOST_CLAIMS_AT_ONCE = 200

_BEAT = f"""
WITH renewed AS (
    INSERT INTO session_store.workers VALUES ($1, $2, now() + interval '{LEASE_SECONDS} s', $5)
    ON CONFLICT (id) DO UPDATE SET takes_runs = $2, expires_at = excluded.expires_at
), others AS MATERIALIZED (
    SELECT id, takes_runs, expires_at > now() AS alive FROM session_store.workers
    WHERE id <> $1 AND runtime = $5
), running AS MATERIALIZED (
    SELECT id, session_id, worker_id, (open_work ->> 'news')::int8 AS news
    FROM session_store.runs WHERE status = 'running' AND (runtime = $5) IS TRUE
)
SELECT
    ARRAY(SELECT (session_id::text, id::text, news) FROM running WHERE worker_id = $1),
    ARRAY(
        SELECT (session_id::text, id::text, 0) FROM (
            SELECT id, session_id FROM running
            WHERE worker_id IS DISTINCT FROM $1 AND NOT EXISTS (
                SELECT FROM others WHERE others.id = worker_id AND (alive OR NOT $4)
            )
            UNION ALL (
                SELECT id, session_id FROM session_store.runs
                WHERE status = 'accepted' AND blocked_by IS NULL AND runtime = $5
                ORDER BY id LIMIT $3
            )
        ) AS claimable
        ORDER BY id LIMIT $3
    ),
    (SELECT count(*) FROM others WHERE takes_runs AND alive)
"""
_LEAVE = "DELETE FROM session_store.workers WHERE id = $1"
_FORGET = "DELETE FROM session_store.workers WHERE expires_at < now() - interval '1 hour'"


class Workers:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._in_touch_since = self._last_in_touch = -float(LEASE_SECONDS)

    def note_contact(self) -> None:
        """Call several times a second while the database answers."""
        now = time.monotonic()
        if now - self._last_in_touch > LEASE_SECONDS / 2:
            self._in_touch_since = now
        self._last_in_touch = now

    def trust_lapses(self) -> bool:
        """After an outage every lease has lapsed, and its holder gets one period to renew it."""
        now = time.monotonic()
        in_touch = now - self._last_in_touch <= LEASE_SECONDS / 2
        return in_touch and now - self._in_touch_since > LEASE_SECONDS

    async def beat(self, request: HeartbeatRequest) -> HeartbeatResponse:
        if request.state == store_pb2.WORKER_STATE_LEAVING:
            await self._database.fetch(_LEAVE, request.worker_id)
            return HeartbeatResponse()
        row = await self._database.fetch_row(
            _BEAT,
            request.worker_id,
            request.state == store_pb2.WORKER_STATE_TAKING_RUNS,
            min(request.room, _MOST_CLAIMS_AT_ONCE),
            self.trust_lapses(),
            request.runtime or AGENT,
        )
        assert row is not None
        held, claimable = (
            [OpenRun(session_id=session, run_id=run, news=news) for session, run, news in runs]
            for runs in (row[0], row[1])
        )
        return HeartbeatResponse(held=held, claimable=claimable, peers=row[2])

    async def forget_the_long_dead(self) -> None:
        await self._database.fetch(_FORGET)
