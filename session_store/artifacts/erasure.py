"""How artifacts are forgotten: alone, with their owner, or with what they were made from."""

from backstay.agent.v1.sources_pb2 import Invalidation
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import BeginUploadRequest
from backstay.shared.sources import ACTOR, ARTIFACT
from backstay.shared.storage.database import Database
from session_store.forgetting.tombstones import columns_of, is_invalid, tombstone_steps

# Long after any write that is under way has landed or failed.
LATER = "now() + interval '10 minutes'"
DISCARD = f"UPDATE session_store.artifacts SET discarded = true, sealed = NULL, remove_at = {LATER}"
# A condition on a row of `artifacts`.
LOST_A_SOURCE = f"""EXISTS (
    SELECT FROM session_store.artifact_sources AS source
    WHERE artifact_id = artifacts.id
        AND {is_invalid("source", "artifacts.tenant", "artifacts.actor_id")}
    OFFSET 0
)"""


def erasing(ids: str, root_id: str = "NULL::uuid", only_if: str = "true") -> str:
    tombstones = f"SELECT tenant, '{ARTIFACT}', id::text, '', '', 'deleted' FROM done"
    return f"""
    WITH done AS (
        {DISCARD} WHERE id = ANY(ARRAY({ids})) AND NOT discarded AND {only_if} RETURNING id, tenant
    ), {tombstone_steps(tombstones, root_id)}
    """


ERASE = erasing("SELECT $1::uuid")
_ROOT = "(SELECT coalesce(root_id, id) FROM session_store.invalidations WHERE id = $1)"
_OWNED = "SELECT id FROM session_store.artifacts WHERE actor_id = $2 AND sealed IS NOT NULL"
_DERIVED = f"""
SELECT id FROM session_store.artifact_sources, LATERAL (
    SELECT id FROM session_store.artifacts
    WHERE id = artifact_id AND NOT discarded AND {LOST_A_SOURCE} OFFSET 0
) AS found
WHERE (tenant, kind, source_id) = ($3, $4, $2)
"""
_ERASE_OWNED, _ERASE_DERIVED = (
    erasing(f"{ids} LIMIT 500", _ROOT) + "SELECT FROM done LIMIT 1" for ids in (_OWNED, _DERIVED)
)
_EXPIRED = "SELECT id FROM session_store.artifacts WHERE expires_at <= now() AND sealed IS NOT NULL"
_ERASE_EXPIRED = erasing(f"{_EXPIRED} ORDER BY expires_at LIMIT 500") + "SELECT FROM done LIMIT 1"
_NOTE_SOURCES = """
INSERT INTO session_store.artifact_sources
SELECT $1, $2, * FROM unnest($3::text[], $4::text[], $5::text[]) ON CONFLICT DO NOTHING
"""
_HAS_LOST = f"SELECT FROM session_store.artifacts WHERE id = $1 AND {LOST_A_SOURCE}"


async def note_sources(database: Database, upload: BeginUploadRequest) -> None:
    """They are checked afterwards, since a delivery that came before could not see them."""
    sources = columns_of(upload.derived_from)
    await database.fetch(_NOTE_SOURCES, upload.artifact_id, upload.tenant, *sources)
    if await database.fetch(_HAS_LOST, upload.artifact_id):
        message = "An artifact may not be made from a source that has been withdrawn."
        raise BackstayError(Code.SOURCE_WITHDRAWN, message)


async def erase_the_expired(database: Database) -> None:
    while await database.fetch(_ERASE_EXPIRED):
        pass


async def erase_dependents(database: Database, invalidation: Invalidation) -> None:
    statement, arguments = _ERASE_OWNED, [invalidation.invalidation_id, invalidation.source_id]
    if invalidation.kind != ACTOR:
        statement, arguments = _ERASE_DERIVED, [*arguments, invalidation.tenant, invalidation.kind]
    while await database.fetch(statement, *arguments):
        pass
