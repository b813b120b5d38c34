"""Bounds what one actor stores, uploads that are under way included."""

from backstay.errors import BackstayError, Code
from backstay.shared.storage.database import Database

# So that empty files cannot fill the database.
_BYTES_FOR_EACH = 16 * 1024

_CHARGE = """
WITH before AS (
    SELECT id, actor_id, charged_bytes FROM session_store.artifacts WHERE id = $1 FOR UPDATE
), charged AS (
    UPDATE session_store.artifacts SET charged_bytes = $2 WHERE id = (SELECT id FROM before)
)
INSERT INTO session_store.artifact_totals AS stored SELECT actor_id, $2 - charged_bytes FROM before
ON CONFLICT (actor_id) DO UPDATE SET charged_bytes = stored.charged_bytes + excluded.charged_bytes
RETURNING charged_bytes
"""


class Quota:
    """A charge replaces the artifact's last one, so a repeat is harmless."""

    def __init__(self, database: Database, most_bytes: int) -> None:
        self._database = database
        self._most_bytes = most_bytes

    async def charge(self, artifact_id: str, size: int) -> None:
        total = await self._database.fetch_row(_CHARGE, artifact_id, _BYTES_FOR_EACH + size)
        if total and total[0] > self._most_bytes:
            await self.release(artifact_id)
            message = f"An actor's artifacts may take {self._most_bytes:,} bytes. Delete some."
            raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)

    async def release(self, artifact_id: str) -> None:
        await self._database.fetch(_CHARGE, artifact_id, 0)
