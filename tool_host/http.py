"""`ToolContext.http`: a client for one call, on connections that the tool's policy has judged."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from typing import Any, TypeVar

import httpx

from backstay.sdk import NetworkRefused
from backstay.shared.network.connections import Connections
from backstay.shared.network.policy import Policy, Refused

T = TypeVar("T")

_TIMEOUT_SECONDS = 30


class CallClient:
    """Made on first use. No other call sees its cookies or headers."""

    def __init__(
        self, connections: Connections, allowlists: Sequence[tuple[str, ...]], *, is_async: bool
    ) -> None:
        self._connections = connections
        self._allowlists = allowlists
        self._is_async = is_async
        self._loop = asyncio.get_running_loop()
        self._client: httpx.Client | httpx.AsyncClient | None = None

    @property
    def blocking_loop(self) -> asyncio.AbstractEventLoop | None:
        """The loop that does the waiting for a `def` tool. None for an `async def` one."""
        return None if self._is_async else self._loop

    def __call__(self) -> httpx.Client | httpx.AsyncClient:
        if self._client is None or self._client.is_closed:
            policies = [Policy(allowed) for allowed in dict.fromkeys(self._allowlists)]
            transport = _Transport(self._connections, policies, self._loop)
            kind = httpx.AsyncClient if self._is_async else httpx.Client
            self._client = kind(
                transport=transport, trust_env=False, max_redirects=0, timeout=_TIMEOUT_SECONDS
            )
        return self._client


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
