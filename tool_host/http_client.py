"""An httpx client whose every request goes over the judged connections."""

import asyncio
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

import httpx

from backstay.sdk import NetworkRefused
from backstay.shared.network.connections import Connections
from backstay.shared.network.policy import Policy, Refused

T = TypeVar("T")

_TIMEOUT_SECONDS = 30


def new_client(
    connections: Connections,
    policies: list[Policy],
    loop: asyncio.AbstractEventLoop,
    *,
    is_async: bool,
) -> httpx.Client | httpx.AsyncClient:
    transport = _Transport(connections, policies, loop)
    kind = httpx.AsyncClient if is_async else httpx.Client
    return kind(transport=transport, trust_env=False, max_redirects=0, timeout=_TIMEOUT_SECONDS)


class _Transport(httpx.AsyncBaseTransport, httpx.BaseTransport):
    """A blocking tool's requests are made on the event loop too, so there is one way out."""

    def __init__(
        self, connections: Connections, policies: list[Policy], loop: asyncio.AbstractEventLoop
    ) -> None:
        self._connections = connections
        self._policies = policies
        self._loop = loop

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return await self._connections.send(request, self._policies)
        except Refused as refusal:
            message = f"The tool's network policy refused a request: the host {refusal.why}."
            raise NetworkRefused(message) from None

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.read()  # Here, since reading a file would block the loop.
        request.headers.pop("transfer-encoding", None)
        response = _wait(self.handle_async_request(request), self._loop)
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _BlockingStream(response.stream, self._loop)
        return response


class _BlockingStream(httpx.SyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, loop: asyncio.AbstractEventLoop) -> None:
        self._stream = stream
        self._loop = loop

    def __iter__(self) -> Iterator[bytes]:
        reads = aiter(self._stream)

        async def read() -> bytes:
            return await anext(reads, b"")

        while received := _wait(read(), self._loop):
            yield received

    def close(self) -> None:
        _wait(self._stream.aclose(), self._loop)


def _wait(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    return asyncio.run_coroutine_threadsafe(work, loop).result()
