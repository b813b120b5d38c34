"""ClientSessionStoreService."""

import asyncpg

from backstay.agent.v1 import client_sessions_pb2 as public
from backstay.internal.store.v1 import client_sessions_pb2 as messages
from backstay.shared.ids import checked_id, not_found
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.storage.database import Database
from session_store.audit.log import AuditLog
from session_store.usage.reports import total_of_attempts

_OPEN = """
WITH done AS (
    INSERT INTO session_store.sessions (
        id, tenant, actor_id, version, last_sequence, history_through
    ) VALUES ($1, $2, $3, 1, 0, 0) ON CONFLICT (id) DO NOTHING RETURNING id
), terms AS (
    INSERT INTO session_store.client_sessions
    SELECT id, $4, $5, $6, to_timestamp($7) FROM done
)"""
_READ = """
SELECT tenant, state, operation_key, origin, tools, created_at, expires_at
FROM session_store.sessions, session_store.client_sessions
WHERE id = $1 AND session_id = $1 AND (actor_id = $2 AND state IN ('active', 'archived')) IS TRUE
"""
_RUNS = (
    "SELECT run_id::text FROM session_store.events WHERE session_id = $1 AND kind = 'run_started'"
)

_RECEIPT = "id::text AS receipt_id, run_id::text, tool_call_id, tool, outcome, action, created_at"
# The lock makes a deletion wait, so that its eraser finds the row.
_ADD_RECEIPT = f"""
WITH done AS (
    INSERT INTO session_store.client_receipts
    SELECT id, $2, $3, $4, $5, $6, $7 FROM session_store.sessions
    WHERE id = $1 AND (state = 'active') IS TRUE FOR SHARE
    ON CONFLICT DO NOTHING RETURNING {_RECEIPT}
)"""
_READ_RECEIPT = f"""
SELECT {_RECEIPT} FROM session_store.client_receipts WHERE run_id = $1 AND tool_call_id = $2
"""
_LIST_RECEIPTS = f"""
SELECT {_RECEIPT} FROM session_store.client_receipts WHERE session_id = $1 AND id < $2
ORDER BY id DESC LIMIT $3
"""


class ClientSessionStoreServicer:
    def __init__(self, database: Database, audit_log: AuditLog) -> None:
        self._database = database
        self._audit_log = audit_log

    async def write_client_session(
        self, request: messages.WriteClientSessionRequest
    ) -> messages.WriteClientSessionResponse:
        session, action = request.session, request.action
        await self._audit_log.fetch(
            action,
            _OPEN,
            *(session.client_session_id, action.tenant, action.actor_id),
            *(session.operation_key, session.origin, list(session.tools)),
            session.expires_at.ToNanoseconds() / 1e9,
        )
        return messages.WriteClientSessionResponse()

    async def read_client_session(
        self, request: messages.ReadClientSessionRequest
    ) -> messages.ReadClientSessionResponse:
        session_id = request.client_session_id
        terms = dict(await self._own(request.actor_id, session_id))
        tenant, is_open = terms.pop("tenant"), terms.pop("state") == "active"
        status = (
            public.CLIENT_SESSION_STATUS_OPEN if is_open else public.CLIENT_SESSION_STATUS_CLOSED
        )
        session = public.ClientSession(client_session_id=session_id, status=status, **terms)
        if request.with_usage:
            run_ids = [row[0] for row in await self._database.fetch(_RUNS, session_id)]
            session.completions = len(run_ids)
            session.usage.CopyFrom(await total_of_attempts(self._database, tenant, run_ids))
        return messages.ReadClientSessionResponse(session=session)

    async def write_client_receipt(
        self, request: messages.WriteClientReceiptRequest
    ) -> messages.WriteClientReceiptResponse:
        receipt = request.receipt
        call = receipt.run_id, receipt.tool_call_id
        rows = await self._audit_log.fetch(
            request.action,
            _ADD_RECEIPT,
            *(request.client_session_id, receipt.receipt_id, *call),
            *(receipt.tool, receipt.outcome, receipt.action or None),
        ) or await self._database.fetch(_READ_RECEIPT, *call)
        kept = public.ClientReceipt(**rows[0]) if rows else None
        return messages.WriteClientReceiptResponse(receipt=kept)

    async def find_client_receipts(
        self, request: messages.FindClientReceiptsRequest
    ) -> messages.FindClientReceiptsResponse:
        asked = request.asked
        limit, cursor = checked_limit(asked, default=50), checked_cursor(asked)
        await self._own(request.actor_id, asked.client_session_id)
        rows = await self._database.fetch(
            _LIST_RECEIPTS, asked.client_session_id, cursor, limit + 1
        )
        page = public.ListClientReceiptsResponse(
            receipts=[public.ClientReceipt(**row) for row in rows[:limit]],
            next_cursor=rows[limit - 1]["receipt_id"] if len(rows) > limit else None,
        )
        return messages.FindClientReceiptsResponse(page=page)

    async def _own(self, actor_id: str, session_id: str) -> asyncpg.Record:
        session_id = checked_id(session_id, "client session")
        if row := await self._database.fetch_row(_READ, session_id, actor_id):
            return row
        raise not_found("client session")
