"""The execution grant: the store's signed word on whose run a tool call belongs to.

Only the store holds the signing key, so the agent server, which carries a grant to the tool host,
can neither make one nor alter it.
"""

import time

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from backstay.errors import BackstayError, Code
from backstay.internal.tools.v1.tools_pb2 import CallToolRequest, Grant

_SIGNATURE_BYTES = 64

# Stands for the tool key in a grant to prepare a run. No tool can have it.
PREPARE = "(prepare)"


def sign(key: Ed25519PrivateKey, grant: Grant) -> bytes:
    claims = grant.SerializeToString()
    return key.sign(claims) + claims


def verified_grant(public_key: bytes, request: CallToolRequest) -> Grant:
    signature, claims = request.grant[:_SIGNATURE_BYTES], request.grant[_SIGNATURE_BYTES:]
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, claims)
    except (InvalidSignature, ValueError):
        raise BackstayError(Code.UNAUTHENTICATED, "The execution grant is not valid.") from None
    grant = Grant.FromString(claims)
    if grant.calls.get(request.tool_call_id) != request.tool_key:
        raise BackstayError(Code.FORBIDDEN, "The execution grant is for other calls.")
    if grant.expires_at <= time.time():
        message = "The execution grant has expired. Is the tool host's clock ahead of PostgreSQL's?"
        raise BackstayError(Code.GRANT_EXPIRED, message)
    return grant


def prepare_call_id(run_id: str) -> str:
    return f"{run_id}.prepare"
