"""Encryption at rest.

Key 0 makes digests, and the highest encrypts. A sealed payload is: key id (2 bytes), nonce (12),
ciphertext, tag (16).
"""

import hashlib
import hmac
import os
from functools import lru_cache

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from backstay.errors import BackstayError, Code

DIGEST_KEY_ID = 0


class Keyring:
    def __init__(self, keys: dict[int, bytes]) -> None:
        self._keys = keys
        self._sealing = max(keys)

    def seal(self, plaintext: bytes, owner: str, place: str) -> bytes:
        """Encrypt for one place of one owner, such as a sequence in a session."""
        nonce = os.urandom(12)
        sealed = self._cipher(self._sealing, owner).encrypt(nonce, plaintext, place.encode())
        return self._sealing.to_bytes(2) + nonce + sealed

    def open(self, sealed: bytes, owner: str, place: str) -> bytes:
        key_id = int.from_bytes(sealed[:2])
        if key_id not in self._keys:
            message = "This replica does not have the newest data key yet."
            raise BackstayError(Code.RUNTIME_UNAVAILABLE, message)
        return self._cipher(key_id, owner).decrypt(sealed[2:14], sealed[14:], place.encode())

    def digest(self, content: bytes, purpose: bytes = b"") -> bytes:
        """Keyed, so that a guess at the content cannot be checked against a database dump."""
        key = self._keys[DIGEST_KEY_ID]
        return hashlib.blake2b(content, key=key, person=purpose, digest_size=16).digest()

    def derive(self, purpose: str) -> bytes:
        """A 32-byte key that is the same on every replica, and that no `digest` gives away."""
        key = self._keys[DIGEST_KEY_ID]
        return hashlib.blake2b(purpose.encode(), key=key, digest_size=32, person=b"derive").digest()

    def update(self, keys: dict[int, bytes]) -> None:
        """Take in one poll. A new key seals from the next, when the other replicas have it too."""
        self._sealing = max(keys.keys() & self._keys.keys())
        self._keys = keys

    def _cipher(self, key_id: int, owner: str) -> AESGCM:
        return _cipher_of(self._keys[key_id], owner)


@lru_cache(512)
def _cipher_of(key: bytes, owner: str) -> AESGCM:
    # Random nonces are safe for 2**32 payloads a key, which a busy deployment would reach.
    return AESGCM(hmac.digest(key, owner.encode(), "sha256"))
