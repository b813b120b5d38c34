"""Signatures as the Standard Webhooks specification has them."""

import base64
import hmac

_PREFIX = "whsec_"
_FEWEST_BYTES = 24


def keys_in(secrets: str) -> list[bytes]:
    """A variable holds one secret, or several apart by spaces. Raises ValueError."""
    keys = [base64.b64decode(each.removeprefix(_PREFIX), validate=True) for each in secrets.split()]
    if not keys or min(map(len, keys)) < _FEWEST_BYTES:
        raise ValueError("A secret is missing or short.")
    return keys


def signed_headers(keys: list[bytes], message_id: str, seconds: int, body: str) -> dict[str, str]:
    content = f"{message_id}.{seconds}.{body}".encode()
    signatures = (base64.b64encode(hmac.digest(key, content, "sha256")).decode() for key in keys)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(seconds),
        "webhook-signature": " ".join(f"v1,{each}" for each in signatures),
    }
