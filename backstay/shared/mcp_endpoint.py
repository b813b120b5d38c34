"""Any toolbox as an MCP server on streamable HTTP.

It keeps nothing between requests, so any replica serves any of them, and each is authenticated.
The SDK takes a second to import: import this file on first use, off the event loop.
"""

import asyncio
import itertools
import secrets
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Protocol
from urllib.parse import urlsplit

import mcp_types as types
import msgspec
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from backstay.errors import BackstayError, Code
from backstay.shared.failures import as_told
from backstay.shared.http_answers import STATUS_BY_CODE
from backstay.shared.http_bodies import read_body
from backstay.shared.release import JsonSchema
from backstay.shared.rpc.handlers import bearer_token

SESSION_HEADER = "mcp-session-id"

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Offer:
    """Both schemas must have the type `object`."""

    name: str
    description: str
    input_schema: JsonSchema
    output_schema: JsonSchema | None = None
    read_only: bool = False


@dataclass(frozen=True)
class Answer:
    text: str
    structured: dict[str, Any] | None = None
    is_error: bool = False
    meta: dict[str, Any] | None = None


@dataclass
class ToolCall:
    name: str
    arguments: dict[str, Any]
    meta: dict[str, Any]
    report: Callable[[str], Awaitable[None]]  # Progress, if the client asked for it.
    # Once its task is cancelled: whether the client took the call back, or was only lost.
    withdrawn: bool = False


class NoSuchTool(Exception):
    pass


class Toolbox(Protocol):
    """One caller's. A `BackstayError` from `call` is an error result, which a model can read."""

    async def offers(self) -> Sequence[Offer]: ...

    async def call(self, call: ToolCall) -> Answer: ...


@dataclass
class _Exchange:
    toolbox: Toolbox
    client: tuple[str, str]  # The token and the session id, within which request ids are unique.
    has_handshake: bool  # Its protocol is from before 2026, when hanging up came to mean cancel.
    calls: list[ToolCall] = field(default_factory=list)


class _Named(msgspec.Struct, rename="camel"):
    request_id: int | str


class _Cancelled(msgspec.Struct, tag_field="method", tag="notifications/cancelled"):
    params: _Named


Context = ServerRequestContext[Any, Request]


class McpEndpoint:
    """An ASGI application, for whatever path it is given.

    `authenticate` turns a bearer token into its holder's toolbox, or raises `BackstayError`.
    `origins` are those, beside this machine's, whose pages may call.
    """

    def __init__(
        self, authenticate: Callable[[str], Awaitable[Toolbox]], origins: Collection[str] = ()
    ) -> None:
        self._authenticate = authenticate
        self._origins = origins
        self._open: dict[tuple[object, ...], tuple[ToolCall, asyncio.Future[Answer]]] = {}
        self._server = Server(
            "backstay",
            version=version("backstay"),
            get_tool_input_schema=lambda _: None,  # No argument is mirrored in a header.
            on_list_tools=self._list,
            on_call_tool=self._call,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self._check_origin(request.headers.get("origin"))
            token = bearer_token(request.headers.get("authorization", ""))
            toolbox = await self._authenticate(token)
            body = bytes(await read_body(request))
        except Exception as error:
            await _refusal(as_told(error, "an MCP request failed"))(scope, receive, send)
            return

        session = request.headers.get(SESSION_HEADER, "")
        protocol = request.headers.get("mcp-protocol-version")
        has_handshake = protocol in (None, *HANDSHAKE_PROTOCOL_VERSIONS)
        exchange = _Exchange(toolbox, (token, session), has_handshake)
        if session:
            self._heed_cancel(exchange, body)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            message = unread.pop() if unread else await receive()
            if message["type"] == "http.disconnect" and not has_handshake:
                for call in exchange.calls:
                    call.withdrawn = True
            return message

        async def send_with_session(message: Message) -> None:
            if message["type"] == "http.response.start" and has_handshake and not session:
                named = SESSION_HEADER.encode(), secrets.token_hex(16).encode()
                message["headers"] = [*message["headers"], named]
            await send(message)

        manager = StreamableHTTPSessionManager(self._server, stateless=True)
        async with manager.run():
            await manager.handle_request(
                {**scope, "exchange": exchange}, receive_again, send_with_session
            )

    def _check_origin(self, origin: str | None) -> None:
        if origin is None or origin in self._origins:
            return
        with suppress(ValueError):
            if urlsplit(origin).hostname in _LOOPBACK:
                return
        raise BackstayError(Code.FORBIDDEN, "Pages of this origin may not call.")

    def _heed_cancel(self, exchange: _Exchange, body: bytes) -> None:
        """It comes in a request of its own, which a stateless SDK ties to no other."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError, KeyError):
            request_id = msgspec.json.decode(body, type=_Cancelled).params.request_id
            call, work = self._open[*exchange.client, request_id]
            call.withdrawn = True
            work.cancel()

    async def _list(self, context: Context, _: Any) -> types.ListToolsResult:
        try:
            offers = await _exchange_of(context).toolbox.offers()
        except Exception as error:
            told = as_told(error, "an MCP request failed")
            raise MCPError(types.INTERNAL_ERROR, told.message, {"code": told.code}) from None
        return types.ListToolsResult(tools=[_as_tool(offer) for offer in offers])

    async def _call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        exchange, steps = _exchange_of(context), itertools.count(1)

        async def report(message: str) -> None:
            await context.session.report_progress(next(steps), message=message)

        call = ToolCall(params.name, params.arguments or {}, dict(context.meta or {}), report)
        exchange.calls.append(call)
        # In a task of its own it is cancelled once, and can tidy up. anyio cancels at every await.
        work = asyncio.ensure_future(_answer(exchange.toolbox, call))
        key = (*exchange.client, context.request_id)
        self._open[key] = call, work
        try:
            await asyncio.wait([work])
        finally:
            work.cancel()
            self._open.pop(key, None)
        answer = Answer("The call was cancelled.", is_error=True)
        if not work.cancelled():
            answer = work.result()
        return types.CallToolResult(
            content=[types.TextContent(text=answer.text)],
            structured_content=answer.structured,
            is_error=answer.is_error,
            _meta=answer.meta,
        )


async def _answer(toolbox: Toolbox, call: ToolCall) -> Answer:
    try:
        return await toolbox.call(call)
    except NoSuchTool:
        raise MCPError(types.INVALID_PARAMS, f"There is no tool {call.name[:200]!r}.") from None
    except Exception as error:
        told = as_told(error, "an MCP call failed")
        return Answer(f"{told.code}: {told.message}", is_error=True)


def _exchange_of(context: Context) -> _Exchange:
    assert context.request is not None
    exchange: _Exchange = context.request.scope["exchange"]
    return exchange


def _as_tool(offer: Offer) -> types.Tool:
    return types.Tool(
        name=offer.name,
        description=offer.description,
        input_schema=offer.input_schema,
        output_schema=offer.output_schema,
        annotations=types.ToolAnnotations(read_only_hint=True) if offer.read_only else None,
    )


def _refusal(error: BackstayError) -> Response:
    status = STATUS_BY_CODE.get(error.code, 500)
    number = types.INVALID_REQUEST if status < 500 else types.INTERNAL_ERROR
    fields = {"code": number, "message": error.message, "data": {"code": error.code}}
    headers = {"www-authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": fields}, status, headers)
