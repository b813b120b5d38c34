"""Short-lived tokens that open named RPCs on one object, for a page or a device to hold.

One is stored nowhere: it is its maker's credential and its bounds, encrypted. So it is judged under
its maker's current authority, and stops working when their key does.
"""

import base64
import hmac
import os
import time
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from backstay.errors import BackstayError, Code
from backstay.shared.credential import Bounds, Credential

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_PREFIX = "bsb_"
_NONCE_BYTES = 12


class BoundTokens:
    """The key follows from the service token, whose holders can write actors and keys anyway."""

    def __init__(self, service_token: str) -> None:
        self._key = hmac.digest(service_token.encode(), b"bound tokens", "sha256")

    def make(
        self, maker: Credential, rpcs: Sequence[str], seconds: float, **fields: str
    ) -> tuple[str, float]:
        """The token, and when it expires: no later than the maker's own.

        It opens the RPCs of these names, for requests that have these values in these fields. Of a
        stream of requests, the first must have them.
        """
        expires_at = time.time() + seconds
        expires_at = min(expires_at, maker.expires_at or expires_at)
        bounds = Bounds(tuple(rpcs), fields)
        bound = Credential(maker.token_hash, "", maker.subject, expires_at, bounds)
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, msgspec.msgpack.encode(bound), None)
        return _PREFIX + base64.urlsafe_b64encode(sealed).decode().rstrip("="), expires_at

    def credential_of(self, token: str) -> Credential:
        """Of any token. The operator chooses the admin's, which may well look like one of these."""
        if not token.startswith(_PREFIX):
            return Credential.of(token)
        from cryptography.exceptions import InvalidTag

        try:
            sealed = base64.urlsafe_b64decode(token.removeprefix(_PREFIX) + "==")
            opened = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except (ValueError, InvalidTag):
            return Credential.of(token)
        credential = msgspec.msgpack.decode(opened, type=Credential)
        if credential.expires_at <= time.time():
            raise BackstayError(Code.UNAUTHENTICATED, "The bearer token has expired.")
        return credential

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # Some never need it.

        return AESGCM(self._key)
