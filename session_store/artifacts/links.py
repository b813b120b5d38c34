"""A download link is stored nowhere: it is its own terms, encrypted for one artifact."""

import base64
import time

from cryptography.exceptions import InvalidTag

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import Link
from backstay.shared.credential import Credential
from backstay.shared.storage.keyring import Keyring


def seal_link(keyring: Keyring, artifact_id: str, link: Link) -> str:
    sealed = keyring.seal(link.SerializeToString(), artifact_id, "link")
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def credential_in(keyring: Keyring, artifact_id: str, text: str) -> Credential:
    """What the link's maker presented, for the guard to judge again."""
    refusal = BackstayError(Code.UNAUTHENTICATED, "The link is not valid, or has expired.")
    try:
        sealed = base64.urlsafe_b64decode(text + "==")
        link = Link.FromString(keyring.open(sealed, artifact_id, "link"))
    except (ValueError, InvalidTag, BackstayError):
        raise refusal from None
    expires_at = link.expires_at.ToMilliseconds() / 1000
    if expires_at <= time.time():
        raise refusal
    return Credential(link.token_hash, subject=link.subject, expires_at=expires_at)
