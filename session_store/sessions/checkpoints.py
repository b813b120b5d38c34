"""Named points in a session's log."""

import asyncpg

from backstay.agent.v1 import sessions_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.audit import facts_json
from backstay.shared.ids import checked_id, new_id, not_found
from backstay.shared.limits import MAX_CHECKPOINT_NAME_CHARACTERS
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.log import AuditLog
from session_store.ledger.records import Session

_COLUMNS = "id::text, sequence, created_at, sealed_name"
# The lock makes a deletion wait, so that its eraser finds the row.
_CREATE = f"""
WITH done AS (
    INSERT INTO session_store.checkpoints (session_id, id, sequence, sealed_name)
    SELECT id, $2, $3, $4 FROM session_store.sessions
    WHERE id = $1 AND (state IN ('active', 'archived')) IS TRUE FOR SHARE
    RETURNING {_COLUMNS}
)"""
_LIST = f"""
SELECT {_COLUMNS} FROM session_store.checkpoints WHERE session_id = $1 AND id < $2
ORDER BY checkpoints.id DESC LIMIT $3
"""
_READ = "SELECT sequence FROM session_store.checkpoints WHERE session_id = $1 AND id = $2"
_DELETE = """
WITH done AS (DELETE FROM session_store.checkpoints WHERE session_id = $1 AND id = $2 RETURNING id)
"""


def owners_action(session: Session, name: str, **facts: object) -> Action:
    return Action(
        tenant=session.tenant,
        actor_id=session.actor_id,
        name=name,
        target=session.id,
        facts_json=facts_json(facts),
    )


class Checkpoints:
    def __init__(self, database: Database, keyring: Keyring, audit_log: AuditLog) -> None:
        self._database = database
        self._keyring = keyring
        self._audit_log = audit_log

    async def point(
        self, session: Session, request: messages.ForkSessionRequest | messages.ReplaySessionRequest
    ) -> int:
        if not request.HasField("checkpoint_id"):
            return _sequence_of(session, request)
        checkpoint_id = checked_id(request.checkpoint_id, "checkpoint")
        if request.HasField("at_sequence"):
            raise BackstayError(Code.INVALID_INPUT, "Give atSequence or checkpointId, not both.")
        row = await self._database.fetch_row(_READ, session.id, checkpoint_id)
        if row is None:
            raise not_found("checkpoint")
        return int(row[0])

    async def create(
        self, session: Session, request: messages.CreateCheckpointRequest
    ) -> messages.Checkpoint:
        session.require_active()
        if not 1 <= len(request.name) <= MAX_CHECKPOINT_NAME_CHARACTERS:
            message = f"The name must be from 1 to {MAX_CHECKPOINT_NAME_CHARACTERS} characters."
            raise BackstayError(Code.INVALID_INPUT, message)
        checkpoint_id, sequence = new_id(), _sequence_of(session, request)
        sealed = self._keyring.seal(request.name.encode(), session.id, checkpoint_id)
        action = owners_action(session, "checkpoint.create", checkpointId=checkpoint_id)
        rows = await self._audit_log.fetch(
            action, _CREATE, session.id, checkpoint_id, sequence, sealed
        )
        if not rows:
            raise not_found("session")
        return self._checkpoint(session, rows[0])

    async def page(
        self, session: Session, request: messages.ListCheckpointsRequest
    ) -> messages.ListCheckpointsResponse:
        limit = checked_limit(request, default=50)
        rows = await self._database.fetch(_LIST, session.id, checked_cursor(request), limit + 1)
        return messages.ListCheckpointsResponse(
            checkpoints=[self._checkpoint(session, row) for row in rows[:limit]],
            next_cursor=rows[limit - 1][0] if len(rows) > limit else None,
        )

    async def delete(self, session: Session, checkpoint_id: str) -> None:
        checked_id(checkpoint_id, "checkpoint")
        action = owners_action(session, "checkpoint.delete", checkpointId=checkpoint_id)
        if not await self._audit_log.fetch(action, _DELETE, session.id, checkpoint_id):
            raise not_found("checkpoint")

    def _checkpoint(self, session: Session, row: asyncpg.Record) -> messages.Checkpoint:
        checkpoint_id, sequence, created_at, sealed = row
        name = self._keyring.open(sealed, session.id, checkpoint_id).decode()
        return messages.Checkpoint(
            checkpoint_id=checkpoint_id, name=name, sequence=sequence, created_at=created_at
        )


def _sequence_of(
    session: Session,
    request: messages.ForkSessionRequest
    | messages.ReplaySessionRequest
    | messages.CreateCheckpointRequest,
) -> int:
    if request.at_sequence > session.last_sequence:
        message = f"atSequence is past the session's last event, {session.last_sequence}."
        raise BackstayError(Code.INVALID_INPUT, message)
    return request.at_sequence if request.HasField("at_sequence") else session.last_sequence
