"""Encryption at rest.

A schema's `keys` table holds random keys, wrapped by the operator's key. Key 0 makes digests, and
the highest encrypts. A sealed payload is: key id (2 bytes), nonce (12), ciphertext, tag (16).
"""

import hashlib
import hmac
import os

import asyncpg
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from backstay.shared.settings import CannotStart

_DIGEST_KEY_ID = 0


class Keyring:
    def __init__(self, keys: dict[int, bytes]) -> None:
        self._keys = keys
        self._newest = max(keys)

    def seal(self, plaintext: bytes, owner: str, place: str) -> bytes:
        """Encrypt for one place of one owner, such as a sequence in a session."""
        nonce = os.urandom(12)
        sealed = self._cipher(self._newest, owner).encrypt(nonce, plaintext, place.encode())
        return self._newest.to_bytes(2) + nonce + sealed

    def open(self, sealed: bytes, owner: str, place: str) -> bytes:
        cipher = self._cipher(int.from_bytes(sealed[:2]), owner)
        return cipher.decrypt(sealed[2:14], sealed[14:], place.encode())

    def digest(self, content: bytes) -> bytes:
        """Keyed, so that a guess at the content cannot be checked against a database dump."""
        return hashlib.blake2b(content, key=self._keys[_DIGEST_KEY_ID], digest_size=16).digest()

    def _cipher(self, key_id: int, owner: str) -> AESGCM:
        # Random nonces are safe for 2**32 payloads a key, which a busy deployment would reach.
        return AESGCM(hmac.digest(self._keys[key_id], owner.encode(), "sha256"))


async def load_keyring(
    connection: "asyncpg.Connection[asyncpg.Record]", schema: str, secret: str
) -> Keyring:
    """Unwrap a schema's keys, making them on first start. Call it under the migration lock."""
    wrapper = AESGCM(hashlib.sha256(secret.encode()).digest())
    keys = {}
    for key_id, wrapped in await connection.fetch(f"SELECT id, wrapped FROM {schema}.keys"):
        try:
            keys[key_id] = wrapper.decrypt(wrapped[:12], wrapped[12:], key_id.to_bytes(2))
        except InvalidTag:
            raise CannotStart(
                "BACKSTAY_ENCRYPTION_KEY is not the key that this database was encrypted with."
            ) from None
    if not keys:
        for key_id in (_DIGEST_KEY_ID, 1):
            keys[key_id], nonce = os.urandom(32), os.urandom(12)
            wrapped = nonce + wrapper.encrypt(nonce, keys[key_id], key_id.to_bytes(2))
            await connection.execute(f"INSERT INTO {schema}.keys VALUES ($1, $2)", key_id, wrapped)
    return Keyring(keys)
