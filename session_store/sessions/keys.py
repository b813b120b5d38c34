"""Sessions that their owners find again by a key of their own."""

import msgspec

from backstay.shared.ids import new_id
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring

_FIND_OR_OPEN = """
WITH opened AS (
    INSERT INTO session_store.sessions
        (id, tenant, actor_id, key_digest, version, last_sequence, history_through)
    VALUES ($1, (SELECT tenant FROM session_store.actors WHERE id = $2), $2, $3, 1, 0, 0)
    ON CONFLICT (key_digest) WHERE key_digest IS NOT NULL AND state = 'active' DO NOTHING
    RETURNING id
)
SELECT id::text FROM opened UNION ALL
SELECT id::text FROM session_store.sessions WHERE key_digest = $3 AND state = 'active'
"""


async def session_with_key(database: Database, keyring: Keyring, actor_id: str, key: str) -> str:
    digest = keyring.digest(msgspec.json.encode((actor_id, key)), b"session key")
    while True:  # The loser of a race cannot yet see the winner's row.
        if rows := await database.fetch(_FIND_OR_OPEN, new_id(), actor_id, digest):
            return str(rows[0][0])
