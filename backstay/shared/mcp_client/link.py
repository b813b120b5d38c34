"""One session with one server."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

import mcp_types as types
import msgspec
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError, SessionNotFoundError

from backstay.sdk import ToolError
from backstay.shared.limits import MAX_MCP_MESSAGE_BYTES, MAX_MCP_START_SECONDS, MAX_MCP_TOOLS
from backstay.shared.mcp_client.http import JudgedTransport
from backstay.shared.mcp_client.lines import TOO_LARGE
from backstay.shared.mcp_client.servers import Lost, McpServer, NotSent, Pin, Pins, TimedOut
from backstay.shared.mcp_client.stdio import stdio_transport
from backstay.shared.network.connections import Connections
from backstay.shared.tasks import spawn

_CLOSE_SECONDS = 5
_EVENT_BYTES = MAX_MCP_MESSAGE_BYTES + 1024  # Our own limit on a line comes first.
# The SDK gives these codes also to a broken stream, a proxy's 504 and an unreadable answer.
_NO_ANSWER = (
    types.CONNECTION_CLOSED,
    types.INTERNAL_ERROR,
    types.INVALID_REQUEST,
    types.PARSE_ERROR,
)
_TOO_MANY = f"lists over {MAX_MCP_TOOLS:,} tools or {MAX_MCP_MESSAGE_BYTES:,} bytes"

# The SDK's client quotes servers in its log. What matters of it comes to us as a failed call.
for _logger in ("client", "mcp.client"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


class Link:
    """It connects in a task of its own, since the SDK must be left by the task that entered it."""

    def __init__(
        self, server: McpServer, connections: Connections, *, show_stderr: bool = False
    ) -> None:
        self._server = server
        self._http = JudgedTransport(server, connections)
        self._show_stderr = show_stderr
        self._client: asyncio.Future[Client | Exception] = asyncio.Future()
        self._unwanted = asyncio.Event()
        self._holding = spawn(self._hold())

    async def list_tools(self, seconds: float = MAX_MCP_START_SECONDS) -> Pins:
        """Raises `NotSent`."""
        try:
            async with asyncio.timeout(seconds):
                client = await asyncio.shield(self._client)
                if isinstance(client, Exception):
                    raise client
                return await _all_pages(client)
        except NotSent:
            raise
        except TimeoutError:
            raise NotSent(f"did not list its tools within {seconds:g} seconds") from None
        except Exception as error:
            if isinstance(error, MCPError) and error.code == TOO_LARGE:
                raise NotSent(_TOO_MANY) from None
            raise NotSent(self._http.trouble or "ended, or does not speak MCP") from None

    async def call(
        self, name: str, arguments: dict[str, Any], meta: Any, seconds: float
    ) -> types.CallToolResult:
        """After a listing. Raises `NotSent`, `Lost`, or `ToolError` for an answer of no use."""
        client = self._client.result()
        assert isinstance(client, Client)
        if self._holding.done():
            raise NotSent("has ended the session")
        try:
            async with asyncio.timeout(seconds):
                result = await client.session.call_tool(
                    name, arguments, meta=meta, allow_input_required=True
                )
        except TimeoutError:
            raise TimedOut(f"gave no result within {seconds:g} seconds") from None
        except SessionNotFoundError:
            raise NotSent("has ended the session") from None
        except MCPError as error:
            if error.code in _NO_ANSWER:
                raise Lost("failed or was lost during the call") from None
            if error.code == TOO_LARGE:
                size = f"{MAX_MCP_MESSAGE_BYTES:,}"
                raise ToolError(f"The tool ran, but its result is over {size} bytes.") from None
            raise ToolError(error.message) from None
        except Exception:
            raise Lost("gave an answer that is not a tool's result") from None
        if not isinstance(result, types.CallToolResult):
            raise ToolError("The tool asks for more input, which Backstay cannot give it.")
        return result

    async def aclose(self) -> None:
        self._unwanted.set()
        await asyncio.wait([self._holding], timeout=_CLOSE_SECONDS if self._client.done() else 0)
        while self._holding.cancel():  # Its farewell to the server may hang too.
            await asyncio.wait([self._holding], timeout=_CLOSE_SECONDS)

    async def _hold(self) -> None:
        failure: Exception = NotSent("has ended the session")
        try:
            async with self._connected() as client:
                self._client.set_result(client)
                await self._unwanted.wait()
        except Exception as error:
            failure = error
        finally:
            with suppress(asyncio.InvalidStateError):
                self._client.set_result(failure)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        server = self._server
        if server.unset:
            raise NotSent(f"needs {' and '.join(server.unset)} in the tool host's environment")
        transport: Any
        if server.command:
            transport = stdio_transport(server, show_stderr=self._show_stderr)
        elif server.transport == "sse":
            transport = sse_client(
                server.endpoint,
                httpx_client_factory=lambda *_, **__: self._http.client(),
                max_sse_event_size=_EVENT_BYTES,
            )
        else:
            transport = streamable_http_client(
                server.endpoint,
                http_client=self._http.client(),
                max_sse_event_size=_EVENT_BYTES,
                keep_open_on_network_error=True,
            )
        async with Client(
            transport,
            client_info=types.Implementation(name="backstay", version=version("backstay")),
            mode="legacy" if server.transport == "sse" else "auto",
            validate_tool_results=False,  # The pinned schema counts, and not today's.
            cache=None,
        ) as client:
            yield client


async def _all_pages(client: Client) -> Pins:
    pins: Pins = {}
    cursor, size = None, 0
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            pin = pins[tool.name] = Pin(
                description=tool.description or "",
                input_schema=tool.input_schema,
                output_schema=tool.output_schema,
            )
            size += len(msgspec.json.encode((tool.name, pin)))
        if len(pins) > MAX_MCP_TOOLS or size > MAX_MCP_MESSAGE_BYTES:
            raise NotSent(_TOO_MANY)
        if not (cursor := page.next_cursor):
            return pins
