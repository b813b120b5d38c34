"""Archives and deletes sessions, through the ledger."""

from backstay.agent.v1.sources_pb2 import INVALIDATION_REASON_ARCHIVED, Invalidation
from backstay.internal.store.v1.changes_pb2 import Change, CloseSession
from backstay.shared.limits import MAX_SESSIONS_PER_DELETE
from backstay.shared.sources import ACTOR, SESSION
from backstay.shared.storage.database import Database
from backstay.statuses import from_message
from session_store.sessions.erasure import Eraser
from session_store.tables import Codec
from session_store.writer import Writer

# After this the caller gets an answer, and the erasing goes on in the background.
_PATIENCE_SECONDS = 2

_LEFT_OF_ACTOR = f"""
SELECT id::text FROM unnest(ARRAY['active', 'archived', 'deleted']) AS wanted, LATERAL (
    SELECT id FROM session_store.sessions
    WHERE actor_id = $1 AND state = wanted AND state <> 'erased'
    ORDER BY id DESC LIMIT {MAX_SESSIONS_PER_DELETE}
) AS found
LIMIT {MAX_SESSIONS_PER_DELETE}
"""
_CHILDREN = """
SELECT child_id::text FROM session_store.children WHERE session_id = $1
    AND (SELECT state FROM session_store.sessions WHERE id = child_id) = 'delegated'
"""


class Closer:
    def __init__(self, database: Database, codec: Codec, writer: Writer) -> None:
        self.eraser = Eraser(database, codec, self._delete_children)
        self._database = database
        self._writer = writer

    async def archive(self, session_id: str, by: str) -> None:
        await self._close([session_id], CloseSession(actor_id=by))

    async def delete(self, session_ids: list[str], by: str) -> bool:
        """Whether they have been erased too."""
        await self._close(session_ids, CloseSession(delete=True, actor_id=by))
        return await self.eraser.erase(session_ids, _PATIENCE_SECONDS)

    async def erase(self, invalidation: Invalidation) -> None:
        """This part's share of the outbox: an erased actor's sessions, and archived children."""
        if invalidation.kind == ACTOR:
            while rows := await self._database.fetch(_LEFT_OF_ACTOR, invalidation.source_id):
                await self.delete([row[0] for row in rows], by="")
        elif (invalidation.kind, invalidation.reason) == (SESSION, INVALIDATION_REASON_ARCHIVED):
            await self._close_children(invalidation.source_id, CloseSession())

    async def _delete_children(self, session_id: str) -> list[str]:
        return await self._close_children(session_id, CloseSession(delete=True))

    async def _close_children(self, session_id: str, how: CloseSession) -> list[str]:
        ids = [row[0] for row in await self._database.fetch(_CHILDREN, session_id)]
        for start in range(0, len(ids), MAX_SESSIONS_PER_DELETE):
            await self._close(ids[start : start + MAX_SESSIONS_PER_DELETE], how)
        return ids

    async def _close(self, session_ids: list[str], how: CloseSession) -> None:
        changes = [Change(session_id=each, close_session=how) for each in session_ids]
        for outcome in await self._writer.commit(changes):
            if outcome.HasField("error"):
                raise from_message(outcome.error)
