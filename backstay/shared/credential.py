"""What a caller presented, kept so that it can be judged again under a later revision."""

from dataclasses import dataclass, field
from typing import Self

from backstay.shared.ids import token_hash


@dataclass(slots=True)
class Credential:
    token_hash: bytes
    # The token itself, if it has the form of a JWT. An API key goes no further than its hash.
    oidc_token: str = field(default="", repr=False)
    # What the issuer vouches for, once `oidc_token` has been verified.
    subject: str = ""
    expires_at: float = 0

    @classmethod
    def of(cls, token: str) -> Self:
        is_jwt = token.startswith("ey") and token.count(".") == 2
        return cls(token_hash(token), token if is_jwt else "")
