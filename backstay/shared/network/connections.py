"""HTTP connections that are judged on the very address to which their socket connects."""

import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from functools import partial
from ipaddress import ip_address

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver
from httpx_aiohttp import AiohttpTransport

from backstay.shared.network.policy import Permit, Policy, Refused, permit_for

_KEEP_ALIVE_SECONDS = 30

SocketFactory = Callable[[aiohttp.AddrInfoType], socket.socket]

# For the request under way: why each address was refused, or None. aiohttp tries a name's
# addresses in turn and merges their errors, so that a refusal could not be told from its own.
_verdicts: ContextVar[list[Refused | None]] = ContextVar("verdicts")


def _new_socket(target: aiohttp.AddrInfoType) -> socket.socket:
    return socket.socket(*target[:3])


class Connections:
    """One for each process. It follows no redirect, and has no cookies and no proxy."""

    def __init__(
        self, resolver: AbstractResolver | None = None, new_socket: SocketFactory = _new_socket
    ) -> None:
        self._resolver = resolver
        self._new_socket = new_socket
        self._pools: dict[tuple[tuple[Permit, ...], str | None], AiohttpTransport] = {}

    async def send(
        self, request: httpx.Request, policies: Sequence[Policy], authority: str | None = None
    ) -> httpx.Response:
        """Raises `Refused` unless every policy allows it. `authority` is a private CA, as PEM."""
        url = request.url
        if url.userinfo:
            raise Refused("is given by a URL with credentials in it")
        host = url.raw_host.decode()
        permits = tuple(permit_for(policy, url.scheme, host) for policy in policies)
        pool = self._pools.get((permits, authority))
        if pool is None:
            pool = self._pools[permits, authority] = self._new_pool(permits, authority)
        verdicts: list[Refused | None] = []
        _verdicts.set(verdicts)
        try:
            return await pool.handle_async_request(request)
        except Exception:
            if verdicts and all(verdicts) and verdicts[0]:
                raise verdicts[0] from None
            raise

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    def _new_pool(self, permits: tuple[Permit, ...], authority: str | None) -> AiohttpTransport:
        trust = _trust(authority) if permits[0].https else True
        connector = aiohttp.TCPConnector(
            limit=0,
            keepalive_timeout=_KEEP_ALIVE_SECONDS,
            ssl=trust,
            resolver=self._resolver,
            socket_factory=partial(self._judged_socket, permits),
        )
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        # Given a session, the transport leaves TLS to it: this only saves loading unused roots.
        return AiohttpTransport(client=session, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def _judged_socket(
        self, permits: tuple[Permit, ...], target: aiohttp.AddrInfoType
    ) -> socket.socket:
        """Called after the lookup and just before connecting, so no second lookup can differ."""
        try:
            for permit in permits:
                permit.check(ip_address(target[4][0]))
        except Refused as refusal:
            _verdicts.get().append(refusal)
            raise PermissionError from None
        _verdicts.get().append(None)
        return self._new_socket(target)


async def read_bounded(response: httpx.Response, most: int) -> bytes:
    """Its body, or else a beginning that is longer than `most`. This closes the response."""
    body = bytearray()
    async with aclosing(response):
        async for received in response.aiter_raw():
            body += received
            if len(body) > most:
                break
    return bytes(body)


def _trust(authority: str | None) -> ssl.SSLContext:
    if authority is None:
        return httpx.create_ssl_context()
    context = ssl.create_default_context(cadata=authority)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # It may be an intermediate.
    return context
