"""What a caller presented, kept so that it can be judged again under a later revision."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Self

from backstay.errors import BackstayError, Code
from backstay.shared.ids import token_hash


def _field(request: object, path: str) -> object:
    return reduce(lambda within, name: getattr(within, name, None), path.split("."), request)


@dataclass(frozen=True, slots=True)
class Bounds:
    """All that a bound token opens: these RPCs, for requests with these values."""

    rpcs: tuple[str, ...]
    fields: dict[str, str]

    def require_rpc(self, name: str) -> None:
        if name not in self.rpcs:
            raise BackstayError(Code.FORBIDDEN, "This token opens only what it was made for.")

    def require_object(self, request: object) -> None:
        if any(_field(request, path) != value for path, value in self.fields.items()):
            raise BackstayError(Code.NOT_FOUND, "This token was made for another session or run.")


@dataclass(slots=True)
class Credential:
    token_hash: bytes
    # The token itself, if it has the form of a JWT. An API key goes no further than its hash.
    oidc_token: str = field(default="", repr=False)
    # What the issuer vouches for, once `oidc_token` has been verified.
    subject: str = ""
    expires_at: float = 0  # A bound token has one too.
    bounds: Bounds | None = None

    @classmethod
    def of(cls, token: str) -> Self:
        is_jwt = token.startswith("ey") and token.count(".") == 2
        return cls(token_hash(token), token if is_jwt else "")
