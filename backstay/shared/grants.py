"""The execution grant: the store's signed word on whose run a tool call belongs to.

Only the store holds the signing key, so the agent server, which carries a grant to the tool host,
can neither make one nor alter it.
"""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from google.protobuf.message import DecodeError

from backstay.errors import BackstayError, Code
from backstay.internal.tools.v1.tools_pb2 import Call, Grant, SignedGrant

_DIGEST_BYTES = 32
# Each grant carries the digests of all that share its signature.
_GRANTS_PER_SIGNATURE = 32

# Stands for the tool key in a grant to prepare a run. No tool can have it.
PREPARE = "(prepare)"


def sign(key: Ed25519PrivateKey, grants: Sequence[Grant]) -> Iterator[bytes]:
    for start in range(0, len(grants), _GRANTS_PER_SIGNATURE):
        all_claims = [g.SerializeToString() for g in grants[start : start + _GRANTS_PER_SIGNATURE]]
        digests = b"".join(sha256(claims).digest() for claims in all_claims)
        signature = key.sign(digests)
        for claims in all_claims:
            signed = SignedGrant(claims=claims, digests=digests, signature=signature)
            yield signed.SerializeToString()


@lru_cache(256)
def _vouched_for(public_key: bytes, digests: bytes, signature: bytes) -> frozenset[bytes]:
    Ed25519PublicKey.from_public_bytes(public_key).verify(signature, digests)
    starts = range(0, len(digests), _DIGEST_BYTES)
    return frozenset(digests[start : start + _DIGEST_BYTES] for start in starts)


@lru_cache(32)  # The calls of a fan-out bring the same one, which names them all.
def _claims(public_key: bytes, grant: bytes) -> Grant:
    try:
        signed = SignedGrant.FromString(grant)
        vouched = _vouched_for(public_key, signed.digests, signed.signature)
        if sha256(signed.claims).digest() not in vouched:
            raise InvalidSignature
    except (DecodeError, InvalidSignature, ValueError):
        raise BackstayError(Code.UNAUTHENTICATED, "The execution grant is not valid.") from None
    return Grant.FromString(signed.claims)


def verified_grant(public_key: bytes, request: Call) -> Grant:
    grant = _claims(public_key, request.grant)
    if grant.calls.get(request.tool_call_id) != request.tool_key:
        raise BackstayError(Code.FORBIDDEN, "The execution grant is for other calls.")
    if grant.expires_at <= time.time():
        message = "The execution grant has expired. Is the tool host's clock ahead of PostgreSQL's?"
        raise BackstayError(Code.GRANT_EXPIRED, message)
    return grant


def prepare_call_id(run_id: str) -> str:
    return f"{run_id}.prepare"
