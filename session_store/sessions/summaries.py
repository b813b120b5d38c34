"""Finds an owner's sessions, and what lists show of them."""

import asyncpg

from backstay.agent.v1.chat_pb2 import SessionSummary
from backstay.agent.v1.sessions_pb2 import ListSessionsRequest, ListSessionsResponse
from backstay.internal.store.v1.log_pb2 import RunStarted
from backstay.shared.ids import is_id, not_found
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.ledger.records import Session, State
from session_store.sessions.lineage import first_event
from session_store.tables import SESSIONS

_TITLE_CHARACTERS = 80
# A title costs the decryption of a whole message.
_MOST_TITLE_BYTES = 128 * 1024

_FIND = f"""
SELECT {SESSIONS.columns()} FROM session_store.sessions
WHERE id = ANY($1) AND (actor_id = $2 AND state IN ('active', 'archived')) IS TRUE
"""


def _summaries(chosen: str) -> str:
    opening = first_event("session.id", "session_id, sealed", "kind = 'run_started'")
    return f"""
    SELECT id::text, state, created_at, last_sequence, release_digest, forked_from::text, forked_at,
        (
            SELECT created_at FROM session_store.events
            WHERE session_id = session.id AND sequence = session.last_sequence
        ) AS updated_at,
        (
            SELECT id::text FROM session_store.runs
            WHERE session_id = session.id AND ended_at IS NULL AND blocked_by IS NULL LIMIT 1
        ) AS active_run_id,
        opening.session_id::text AS stored_in, opening.sequence,
        CASE WHEN octet_length(sealed) <= {_MOST_TITLE_BYTES} THEN sealed END AS sealed
    FROM (SELECT * FROM session_store.sessions WHERE {chosen}) AS session
    LEFT JOIN LATERAL ({opening}) AS opening ON true
    ORDER BY session.id DESC
    """


_READ = _summaries("id = $1")
_LIST = _summaries(
    "actor_id = $1 AND state = $2 AND state <> 'erased' AND id < $3 ORDER BY id DESC LIMIT $4"
)


class Summaries:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring

    async def find(self, actor_id: str, *session_ids: str) -> list[Session]:
        rows = await self._database.fetch(_FIND, [*filter(is_id, session_ids)], actor_id)
        return [Session(*row) for row in rows]

    async def own(self, actor_id: str, session_id: str) -> Session:
        if found := await self.find(actor_id, session_id):
            return found[0]
        raise not_found("session")

    async def read(self, session_id: str) -> SessionSummary:
        (row,) = await self._database.fetch(_READ, session_id)
        return self._summary(row)

    async def page(self, actor_id: str, request: ListSessionsRequest) -> ListSessionsResponse:
        limit = checked_limit(request, default=50)
        state = State.ARCHIVED if request.archived else State.ACTIVE
        rows = await self._database.fetch(
            _LIST, actor_id, state, checked_cursor(request), limit + 1
        )
        return ListSessionsResponse(
            sessions=map(self._summary, rows[:limit]),
            next_cursor=rows[limit - 1]["id"] if len(rows) > limit else None,
        )

    def _summary(self, row: asyncpg.Record) -> SessionSummary:
        archived = row["state"] == State.ARCHIVED
        return SessionSummary(
            session_id=row["id"],
            title=self._title(row) if row["sealed"] else "",
            created_at=row["created_at"],
            updated_at=row["updated_at"] or row["created_at"],
            read_only=archived,
            archived=archived,
            last_sequence=row["last_sequence"],
            release_digest=row["release_digest"] or None,
            forked_from=row["forked_from"],
            forked_at=row["forked_at"] if row["forked_from"] else None,
            active_run_id=row["active_run_id"],
        )

    def _title(self, row: asyncpg.Record) -> str:
        place = f"{row['sequence']} run_started"
        started = RunStarted.FromString(self._keyring.open(row["sealed"], row["stored_in"], place))
        words = started.message.split(maxsplit=_TITLE_CHARACTERS)
        return " ".join(words)[:_TITLE_CHARACTERS]
