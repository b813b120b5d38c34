"""An attachment is an artifact that came inside a message. It goes with its last session.

It is uploaded before its run is admitted, and sessions that were sent the same file share it.
"""

from backstay.shared.sources import ARTIFACT
from backstay.shared.storage.database import Database
from session_store.artifacts.erasure import LATER, erasing
from session_store.sessions.lineage import is_gone

_ATTACH = f"""
WITH attached AS (
    UPDATE session_store.artifacts SET review_at = {LATER}
    WHERE id = $1 AND (review_at IS NOT NULL) IS TRUE RETURNING id
)
INSERT INTO session_store.attachments SELECT id, $2 FROM attached ON CONFLICT DO NOTHING
"""
_DETACH = """
UPDATE session_store.artifacts SET review_at = now()
WHERE id = ANY(ARRAY(SELECT artifact_id FROM session_store.attachments WHERE session_id = $1))
"""
# The uses of a deleted session stay for as long as a fork has inherited them.
_IS_HELD = f"""EXISTS (
    SELECT FROM session_store.attachments
    WHERE artifact_id = artifacts.id AND NOT {is_gone("session_id")} OFFSET 0
) OR EXISTS (
    SELECT FROM session_store.uses
    WHERE (tenant, kind, source_id) = (artifacts.tenant, '{ARTIFACT}', artifacts.id::text) OFFSET 0
)"""
_SOON = "now() + interval '10 seconds'"
# One that is held comes up again too, in case this has crossed the deletion of its session.
_REVIEW = f"""
UPDATE session_store.artifacts
SET review_at = CASE WHEN {_IS_HELD} THEN now() + interval '1 day' ELSE {_SOON} END
WHERE id = ANY(ARRAY(
    SELECT id FROM session_store.artifacts WHERE review_at <= now() AND sealed IS NOT NULL
    ORDER BY review_at LIMIT 100 FOR UPDATE SKIP LOCKED
))
RETURNING id::text, review_at = {_SOON}
"""
# Unless another session has taken one since.
_ERASE = erasing("SELECT unnest($1::uuid[])", only_if=f"(review_at <= {_SOON}) IS TRUE") + "SELECT"


async def attach(database: Database, artifact_id: str, session_id: str) -> None:
    """It does nothing to an ordinary artifact."""
    await database.fetch(_ATTACH, artifact_id, session_id)


async def detach(database: Database, session_id: str) -> None:
    """For a deleted session, once its rows have been erased."""
    await database.fetch(_DETACH, session_id)


async def erase_the_unattached(database: Database) -> None:
    while rows := await database.fetch(_REVIEW):
        if loose := [artifact_id for artifact_id, is_loose in rows if is_loose]:
            await database.fetch(_ERASE, loose)
