"""A schema's `keys` table: random keys, each wrapped by the operator's key.

A key's id and value never change, and none is removed. Rotation changes only the wrapping, and
adds a key. Whatever writes to the table holds the schema's lock.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from backstay.shared.logs import log
from backstay.shared.secret_names import ENCRYPTION_KEY, PREVIOUS_ENCRYPTION_KEY
from backstay.shared.setting_types import Secret
from backstay.shared.settings import CannotStart
from backstay.shared.storage.connections import Connection
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import DIGEST_KEY_ID, Keyring

POLL_SECONDS = 2.0


@dataclass
class Unwrapped:
    keys: dict[int, bytes] = field(default_factory=dict, repr=False)
    under_previous: set[int] = field(default_factory=set)
    unreadable: set[int] = field(default_factory=set)


class StoredKeys:
    def __init__(self, schema: str, current: Secret, previous: Secret | None) -> None:
        self._schema = schema
        self._current = _wrapper(current)
        self._previous = _wrapper(previous) if previous else None
        self._known: dict[int, bytes] = {}
        self._lacking: set[int] = set()

    async def read(self, connection: Connection) -> Unwrapped:
        """Raises `CannotStart` unless every key can be unwrapped."""
        found = await self._unwrap(connection)
        if found.unreadable:
            raise CannotStart(
                f"Neither {ENCRYPTION_KEY} nor {PREVIOUS_ENCRYPTION_KEY} is the key that this "
                "database was encrypted with."
                if self._previous
                else f"{ENCRYPTION_KEY} is not the key that this database was encrypted with. "
                f"To change keys, also give the old one as {PREVIOUS_ENCRYPTION_KEY}."
            )
        return found

    async def load(self, connection: Connection) -> Keyring:
        """Makes the keys on first start."""
        self._known = (await self.read(connection)).keys
        if not self._known:
            self._known = {DIGEST_KEY_ID: os.urandom(32), 1: os.urandom(32)}
            await self._store(connection, self._known)
        return Keyring(self._known)

    async def rotate(self, connection: Connection) -> int | None:
        """The new data key's id, or None if the previous key already unwraps nothing."""
        found = await self.read(connection)
        if not found.under_previous:
            return None
        new_id = max(found.keys) + 1
        await self._store(connection, found.keys | {new_id: os.urandom(32)})
        return new_id

    async def poll(self, database: Database, keyring: Keyring) -> None:
        """Follows the table also when a failover takes a key back, lest it seal what none reads."""
        found = await self._unwrap(database)
        # A replica that was left with only the old key goes on with the keys that it has.
        kept = {each: self._known[each] for each in found.unreadable & self._known.keys()}
        lacking = found.unreadable - kept.keys()
        if lacking - self._lacking:
            mend = f"Restart this replica with the new {ENCRYPTION_KEY}."
            log.error("a new data key cannot be unwrapped", extra={"mend": mend})
        for key_id in found.keys.keys() - self._known.keys():
            log.info("learnt a data key", extra={"key_id": key_id})
        self._known, self._lacking = found.keys | kept, lacking
        keyring.update(self._known)

    async def _unwrap(self, source: Connection | Database) -> Unwrapped:
        found = Unwrapped()
        for key_id, wrapped in await source.fetch(
            f"SELECT id, wrapped FROM {self._schema}.keys ORDER BY id"
        ):
            for wrapper in filter(None, (self._current, self._previous)):
                with suppress(InvalidTag):
                    key = wrapper.decrypt(wrapped[:12], wrapped[12:], key_id.to_bytes(2))
                    found.keys[key_id] = key
                    if wrapper is self._previous:
                        found.under_previous.add(key_id)
                    break
            else:
                found.unreadable.add(key_id)
        return found

    async def _store(self, connection: Connection, keys: dict[int, bytes]) -> None:
        for key_id, key in keys.items():
            nonce = os.urandom(12)
            await connection.execute(
                f"INSERT INTO {self._schema}.keys VALUES ($1, $2) "
                "ON CONFLICT (id) DO UPDATE SET wrapped = $2",
                key_id,
                nonce + self._current.encrypt(nonce, key, key_id.to_bytes(2)),
            )


def _wrapper(secret: Secret) -> AESGCM:
    return AESGCM(hashlib.sha256(secret.get_secret_value().encode()).digest())
