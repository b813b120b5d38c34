"""Puts the SDK's HTTP client on our connections: under the endpoint policy, with size limits."""

from collections.abc import AsyncIterator

import httpx
import httpx2

from backstay.shared.limits import MAX_MCP_MESSAGE_BYTES
from backstay.shared.mcp_client.lines import bounded_lines, too_large
from backstay.shared.mcp_client.servers import McpServer
from backstay.shared.network.connections import Connections, read_bounded
from backstay.shared.network.policy import Refused
from backstay.shared.routing import policy_of

_NO_TIMEOUTS = {"timeout": dict.fromkeys(("connect", "read", "write", "pool"))}


class JudgedTransport(httpx2.AsyncBaseTransport):
    """`trouble` says what was wrong with the last message sent, which the SDK's errors do not."""

    def __init__(self, server: McpServer, connections: Connections) -> None:
        self._server = server
        self._connections = connections
        self.trouble = ""

    def client(self) -> httpx2.AsyncClient:
        headers = {**dict(self._server.headers), "accept-encoding": "identity"}
        return httpx2.AsyncClient(transport=self, headers=headers, trust_env=False)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        ours = httpx.Request(
            request.method,
            str(request.url),
            headers=request.headers.raw,
            content=await request.aread(),
            extensions=_NO_TIMEOUTS,  # Whoever asks has a deadline.
        )
        try:
            return await self._exchange(ours)
        except Refused as refusal:
            self.trouble = f"has a host that {refusal.why}"
        except httpx.HTTPError:
            self.trouble = "could not be reached"
        raise httpx2.NetworkError(self.trouble)

    async def _exchange(self, request: httpx.Request) -> httpx2.Response:
        server = self._server
        response = await self._connections.send(
            request, [policy_of(server, sensitive=server.sensitive)], server.ca_certificates
        )
        status = response.status_code
        if request.method == "POST" or server.transport == "sse":
            self.trouble = f"answered with HTTP {status}" if status >= 300 else ""
        # What is not unpacked cannot be a bomb.
        dropped = (b"content-encoding", b"content-length")
        headers = [each for each in response.headers.raw if each[0].lower() not in dropped]
        kind = response.headers.get("content-type", "").lower()
        if status == 200 and kind.startswith("text/event-stream"):
            return httpx2.Response(status, headers=headers, stream=_Events(response))
        body = await read_bounded(response, MAX_MCP_MESSAGE_BYTES)
        content = too_large() if len(body) > MAX_MCP_MESSAGE_BYTES else body
        return httpx2.Response(status, headers=headers, content=content)


class _Events(httpx2.AsyncByteStream):
    def __init__(self, response: httpx.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for line in bounded_lines(self._response.aiter_raw()):
                yield line
        except httpx.HTTPError:
            raise httpx2.ReadError("The stream broke.") from None

    async def aclose(self) -> None:
        await self._response.aclose()
