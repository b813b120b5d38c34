"""ScheduleStoreService.

A firing takes three steps: it takes its instant, admits its run, and records the outcome. The first
fixes the run's id, so repeating the others, after a crash or at the same time, admits no more.
"""

from datetime import UTC, datetime, timedelta

from backstay.admin.v1.background_pb2 import FIRING_OUTCOME_PENDING, Firing
from backstay.agent.v1.events_pb2 import Error
from backstay.errors import Code
from backstay.internal.store.v1 import schedules_pb2 as messages
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.audit import facts_json
from backstay.shared.ids import new_id
from backstay.shared.storage.database import Database
from backstay.statuses import from_message
from session_store.audit.log import AuditLog
from session_store.writer import Writer

_FIRING = "due_at, outcome, run_id::text, error_code, error_message"
_NOTE = """
INSERT INTO session_store.schedules AS stored (name, timing)
SELECT * FROM unnest($1::text[], $2::text[]) ORDER BY 1
ON CONFLICT (name) DO UPDATE SET timing = excluded.timing, since = now()
WHERE stored.timing <> excluded.timing
"""
_READ = f"SELECT name, now(), since, {_FIRING} FROM session_store.schedules WHERE name = ANY($1)"
_IS_RUNNING = """EXISTS (
    SELECT FROM session_store.runs WHERE id = stored.run_id AND (ended_at IS NULL) IS TRUE
)"""
_TAKE = f"""
INSERT INTO session_store.schedules AS stored (name, due_at, outcome, run_id)
VALUES ($1, $2, 'pending', $3)
ON CONFLICT (name) DO UPDATE SET due_at = $2, outcome = 'pending',
    error_code = NULL, error_message = NULL,
    run_id = CASE WHEN NOT $4 AND {_IS_RUNNING} THEN stored.run_id ELSE $3 END,
    overlaps_last = NOT $4 AND {_IS_RUNNING}
WHERE stored.due_at IS NULL OR stored.due_at < $2
"""
_READ_TAKEN = f"""
SELECT overlaps_last, due_at + $2::interval < now()
    AND NOT EXISTS (SELECT FROM session_store.runs WHERE id = run_id), {_FIRING}
FROM session_store.schedules WHERE name = $1
"""
# If one replica was refused and another was not, the run has started.
_SETTLE = """
WITH done AS (
    UPDATE session_store.schedules SET outcome = $3, error_code = $4, error_message = $5
    WHERE name = $1 AND due_at = $2 AND (outcome = 'pending' OR outcome <> $3 AND $3 = 'started')
    RETURNING 1
)
"""


class ScheduleStoreServicer:
    def __init__(self, database: Database, audit_log: AuditLog, writer: Writer) -> None:
        self._database = database
        self._audit_log = audit_log
        self._writer = writer

    async def track_schedules(
        self, request: messages.TrackSchedulesRequest
    ) -> messages.TrackSchedulesResponse:
        names = list(request.timings)
        await self._database.fetch(_NOTE, names, [request.timings[name] for name in names])
        found = messages.TrackSchedulesResponse()
        for name, now, since, due_at, *firing in await self._database.fetch(_READ, names):
            found.now.FromDatetime(now)
            last = _described(due_at, *firing) if due_at else None
            found.schedules[name].CopyFrom(messages.ScheduleState(since=since, last_firing=last))
        return found

    async def fire_schedule(
        self, request: messages.FireScheduleRequest
    ) -> messages.FireScheduleResponse:
        name, due_at = request.name, request.due_at.ToDatetime(UTC)
        patience = timedelta(seconds=request.catch_up_seconds)
        await self._database.fetch(_TAKE, name, due_at, new_id(), request.may_overlap)
        ((overlaps, is_late, *row),) = await self._database.fetch(_READ_TAKEN, name, patience)
        firing = _described(*row)
        if firing.due_at == request.due_at and firing.outcome == FIRING_OUTCOME_PENDING:
            if overlaps or is_late:
                await self._settle(request, "skipped" if overlaps else "missed")
            elif refusal := await self._admit(request, run_id=row[2]):
                await self._settle(request, "refused", refusal=refusal)
            else:
                await self._settle(request, "started", run_id=row[2])
            ((_, _, *row),) = await self._database.fetch(_READ_TAKEN, name, patience)
        return messages.FireScheduleResponse(firing=_described(*row))

    async def _admit(self, request: messages.FireScheduleRequest, run_id: str) -> Error | None:
        if request.HasField("refusal"):
            made = await self._database.fetch(
                "SELECT FROM session_store.runs WHERE id = $1", run_id
            )
            return None if made else request.refusal
        change = request.admission
        change.session_id = change.run_id = run_id
        change.admit.idempotency_key = f"\t{run_id}"  # No caller's key has a tab.
        (outcome,) = await self._writer.commit([change])
        if outcome.error.code in (Code.DIRECTORY_STALE, Code.RUNTIME_UNAVAILABLE):
            raise from_message(outcome.error)
        # The session is another actor's only if a replica with another release came first.
        is_admitted = outcome.error.code in ("", Code.NOT_FOUND)
        return None if is_admitted else outcome.error

    async def _settle(
        self,
        request: messages.FireScheduleRequest,
        outcome: str,
        *,
        run_id: str = "",
        refusal: Error | None = None,
    ) -> None:
        due_at = request.due_at.ToDatetime(UTC)
        code, message = (refusal.code, refusal.message) if refusal else (None, None)
        fired = Action(
            tenant=request.tenant,
            name="schedule.fire",
            target=request.name,
            run_id=run_id,
            code=code or "",
            facts_json=facts_json({"dueAt": due_at, "outcome": outcome}),
        )
        await self._audit_log.fetch(fired, _SETTLE, request.name, due_at, outcome, code, message)


def _described(
    due_at: datetime, outcome: str, run_id: str, code: str | None, message: str | None
) -> Firing:
    return Firing(
        due_at=due_at,  # type: ignore[arg-type]
        outcome=f"FIRING_OUTCOME_{outcome.upper()}",  # type: ignore[arg-type]
        run_id=run_id if outcome in ("started", "skipped") else None,
        error_code=code,
        error_message=message,
    )
