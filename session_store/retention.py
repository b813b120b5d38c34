"""Removes what is old, in bounded batches. A session's history is never among it."""

from collections.abc import Callable
from datetime import timedelta

from backstay.shared.storage.database import Database

_RUNS_PER_BATCH = 200
_EVENTS_PER_BATCH = 10_000

# A batch ends with the run that takes it past its share of events.
_EXPIRE_DELTAS = f"""
WITH candidates AS (
    SELECT id, session_id, first_sequence, last_sequence, ended_at FROM session_store.runs
    WHERE ended_at < now() - $1::interval AND expired_through IS NULL
    ORDER BY ended_at LIMIT {_RUNS_PER_BATCH} FOR UPDATE SKIP LOCKED
), batch AS MATERIALIZED (
    SELECT id, deltas.* FROM (
        SELECT *, sum(last_sequence - first_sequence) OVER (
            ORDER BY ended_at, id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS before
        FROM candidates
    ) AS counted, LATERAL (
        SELECT array_agg(ctid) AS places, coalesce(max(sequence), 0) AS through
        FROM session_store.events
        WHERE session_id = counted.session_id AND run_id = counted.id
            AND sequence BETWEEN first_sequence AND last_sequence AND kind = 'output_delta'
    ) AS deltas
    WHERE coalesce(before, 0) < {_EVENTS_PER_BATCH}
), removed AS (
    DELETE FROM session_store.events WHERE ctid = ANY(ARRAY(SELECT unnest(places) FROM batch))
)
UPDATE session_store.runs SET expired_through = (SELECT through FROM batch WHERE id = runs.id)
WHERE id = ANY(ARRAY(SELECT id FROM batch))
RETURNING id::text
"""

# Ids begin with their time of creation, so the oldest runs come first in the primary key.
_REMOVE_RUNS = f"""
WITH batch AS (
    SELECT id FROM session_store.runs
    WHERE id < rpad(
        lpad(to_hex((extract(epoch FROM now() - $1::interval) * 1000)::int8), 12, '0'), 32, '0'
    )::uuid
        AND ended_at < now() - $1::interval AND expired_through IS NOT NULL
        AND NOT EXISTS (
            SELECT FROM session_store.work_items WHERE run_id = runs.id AND outcome IS NULL OFFSET 0
        )
        AND NOT EXISTS (
            SELECT FROM session_store.commands
            WHERE run_id = runs.id AND sealed_receipt IS NULL AND NOT reported_lost OFFSET 0
        )
    ORDER BY id LIMIT {_RUNS_PER_BATCH} FOR UPDATE SKIP LOCKED
), receipts AS (
    DELETE FROM session_store.commands WHERE run_id = ANY(ARRAY(SELECT id FROM batch))
), decisions AS (
    DELETE FROM session_store.work_items WHERE run_id = ANY(ARRAY(SELECT id FROM batch))
)
DELETE FROM session_store.runs WHERE id = ANY(ARRAY(SELECT id FROM batch)) RETURNING id::text
"""


class Retention:
    def __init__(
        self,
        database: Database,
        deltas: timedelta,
        runs: timedelta,
        on_removal: Callable[[list[str]], None],
    ) -> None:
        self._database = database
        self._steps = [(_EXPIRE_DELTAS, min(deltas, runs)), (_REMOVE_RUNS, runs)]
        self._on_removal = on_removal
        self.pause_seconds = min(60, min(deltas, runs).total_seconds() / 2)

    async def remove_what_is_old(self) -> None:
        busy = True
        while busy:
            busy = False
            for statement, age in self._steps:
                if rows := await self._database.fetch(statement, age):
                    self._on_removal([row[0] for row in rows])
                    busy = True
