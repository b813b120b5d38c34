"""Finds what is overdue, whether or not any worker holds it. The ledger then decides."""

from backstay.internal.store.v1.changes_pb2 import Change, Expire, LoseCommand
from backstay.shared.release import DOCUMENT, SPEECH
from backstay.shared.storage.database import Database

_A_RESTART_AGO = "now() - interval '8 seconds'"
# The last part finds children, which alone have no request, whose service is absent or down.
_OVERDUE = f"""
(
    SELECT session_id::text, id::text, NULL AS tool_call_id, false FROM session_store.runs
    WHERE status = 'running' AND deadline <= now() LIMIT 200
) UNION ALL (
    SELECT session_id::text, id::text, NULL, false FROM session_store.runs
    WHERE wake_at <= now() LIMIT 200
) UNION ALL (
    SELECT session_id::text, run_id::text, NULL, false FROM session_store.work_items
    WHERE outcome IS NULL AND expires_at <= now() LIMIT 200
) UNION ALL (
    SELECT session_id::text, run_id::text, tool_call_id, false
    FROM session_store.commands AS command, LATERAL (
        SELECT session_id FROM session_store.runs
        WHERE id = run_id AND ended_at IS NOT NULL OFFSET 0
    ) AS run
    WHERE sealed_receipt IS NULL AND NOT reported_lost AND NOT EXISTS (
        SELECT FROM session_store.workers WHERE id = command.worker_id AND expires_at > now()
    )
    LIMIT 200
) UNION ALL (
    SELECT child.* FROM unnest(ARRAY['{DOCUMENT}', '{SPEECH}']) AS wanted, LATERAL (
        SELECT session_id::text, id::text, NULL, true FROM session_store.runs
        WHERE status = 'accepted' AND blocked_by IS NULL AND runtime = wanted
            AND request_digest = '' AND created_at < {_A_RESTART_AGO} AND NOT EXISTS (
                SELECT FROM session_store.workers
                WHERE workers.runtime = wanted AND expires_at > {_A_RESTART_AGO}
            )
        LIMIT 200
    ) AS child
    WHERE $1
)
"""


async def overdue_changes(database: Database, trust_lapses: bool) -> list[Change]:
    return [
        Change(session_id=session_id, run_id=run_id, lose_command=LoseCommand(tool_call_id=call_id))
        if call_id
        else Change(session_id=session_id, run_id=run_id, expire=Expire(unserved=unserved))
        for session_id, run_id, call_id, unserved in await database.fetch(_OVERDUE, trust_lapses)
    ]
