"""Verifies OIDC bearer tokens for every service, so that only the store talks to the issuer."""

import asyncio
import math
import ssl
import time
from contextlib import suppress
from typing import Any

import httpx
import jwt
import msgspec

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.directory_pb2 import VerifyTokenResponse
from backstay.shared.limits import MIB
from backstay.shared.logs import log
from backstay.shared.settings import CannotStart, SessionStoreSettings

# No HMAC: whoever knows the issuer's public key could sign with it as a secret.
_ALGORITHMS_BY_KEY_TYPE = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC": ("ES256", "ES384", "ES512"),
    "OKP": ("EdDSA",),
}
_FETCH_SECONDS = 2
_KEYS_FRESH_SECONDS = 300
_KEYS_USABLE_SECONDS = 3600  # While the issuer is away.
_CLOCK_SKEW_SECONDS = 60


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


class Issuer:
    def __init__(self, settings: SessionStoreSettings) -> None:
        if not (settings.oidc_issuer and settings.oidc_audience and settings.oidc_jwks_url):
            raise CannotStart("Set all of BACKSTAY_OIDC_ISSUER, _AUDIENCE and _JWKS_URL, or none.")
        self._issuer, self._audience = settings.oidc_issuer, settings.oidc_audience
        self._url = str(settings.oidc_jwks_url)
        self._refetch_seconds = settings.oidc_refetch_seconds
        try:
            self._tls = ssl.create_default_context(cafile=settings.oidc_ca)
        except OSError as error:
            raise CannotStart(f"BACKSTAY_OIDC_CA cannot be used: {error.strerror}.") from None
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def verify(self, token: str) -> VerifyTokenResponse:
        try:
            header = jwt.get_unverified_header(token)
            if not any(header.get("alg") in each for each in _ALGORITHMS_BY_KEY_TYPE.values()):
                raise jwt.InvalidAlgorithmError
            claims = await self._claims(token, header)
            return VerifyTokenResponse(subject=claims["sub"], expires_at=float(claims["exp"]))
        # A header or a claim of the wrong type gets past PyJWT as one of the built-in errors.
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            message = f"The bearer token is not valid ({type(error).__name__})."
            raise BackstayError(Code.UNAUTHENTICATED, message) from None

    async def _claims(self, token: str, header: dict[str, Any]) -> dict[str, Any]:
        if time.monotonic() - self._fetched_at < _KEYS_FRESH_SECONDS:
            with suppress(jwt.InvalidSignatureError):  # The issuer may have a new key.
                return self._decode(token, header)
        await self._refetch()
        if time.monotonic() - self._fetched_at > _KEYS_USABLE_SECONDS:
            raise BackstayError(Code.RUNTIME_UNAVAILABLE, "The OIDC issuer's keys cannot be read.")
        return self._decode(token, header)

    def _decode(self, token: str, header: dict[str, Any]) -> dict[str, Any]:
        for key in self._keys:
            if _fits(key, header):
                with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                    return jwt.decode(
                        token,
                        jwt.PyJWK(key, header["alg"]),
                        algorithms=[header["alg"]],
                        issuer=self._issuer,
                        audience=self._audience,
                        leeway=_CLOCK_SKEW_SECONDS,  # The guard holds `exp` to the second.
                        options={"require": ["exp", "sub"], "enforce_minimum_key_length": True},
                    )
        raise jwt.InvalidSignatureError

    async def _refetch(self) -> None:
        """Anyone can send a token with an unknown key, so this is rationed."""
        async with self._fetching:
            if time.monotonic() - self._tried_at < self._refetch_seconds:
                return
            try:
                async with asyncio.timeout(_FETCH_SECONDS):
                    self._keys = msgspec.json.decode(await self._download(), type=_KeySet).keys
                self._fetched_at = time.monotonic()
            except (httpx.HTTPError, TimeoutError, ValueError) as error:
                cause = type(error).__name__
                log.warning("the OIDC issuer's keys cannot be read", extra={"cause": cause})
            finally:
                self._tried_at = time.monotonic()

    async def _download(self) -> bytearray:
        body = bytearray()
        async with (
            httpx.AsyncClient(verify=self._tls, trust_env=False) as client,
            client.stream("GET", self._url) as response,
        ):
            async for chunk in response.raise_for_status().aiter_bytes():
                body += chunk
                if len(body) > MIB:
                    raise ValueError
        return body


def _fits(key: dict[str, Any], header: dict[str, Any]) -> bool:
    algorithm = header["alg"]
    return (
        algorithm in _ALGORITHMS_BY_KEY_TYPE.get(str(key.get("kty")), ())
        and key.get("alg", algorithm) == algorithm
        and key.get("use", "sig") == "sig"
        and header.get("kid") in (None, key.get("kid"))
    )
