"""Other protocols' ways to run an operation, each a translation onto the public RPCs."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from backstay.shared.rpc.relay import Relay
from gateway.fronts.caller import Caller
from gateway.routes.clients import CLIENT_SESSION
from gateway.sse import EventStreams

Endpoint = Callable[[Request], Awaitable[Response]]

# What these protocols' packages send from a page.
BROWSER_HEADERS = [
    *("Mcp-Protocol-Version", "Mcp-Session-Id", "Mcp-Method", "Mcp-Name"),
    *("A2A-Version", "A2A-Extensions", "Cache-Control", "OpenAI-Organization", "OpenAI-Project"),
    *(f"X-Stainless-{name}" for name in ("Arch", "Lang", "OS", "Package-Version", "Retry-Count")),
    *(f"X-Stainless-{name}" for name in ("Runtime", "Runtime-Version", "Timeout", "Helper-Method")),
]
_ENDPOINTS = [
    ("POST", "/v1/chat/completions", "openai", "complete"),
    ("GET", "/v1/models", "openai", "list_models"),
    ("GET", "/v1/models/{operation_key}", "openai", "get_model"),
    ("POST", f"{CLIENT_SESSION}/chat/completions", "client_sessions", "complete"),
    ("POST", "/ag-ui/{operation_key}", "ag_ui", "run_agent"),
    ("POST", "/a2a/{operation_key}", "a2a.endpoint", "answer"),
    ("GET", "/a2a/{operation_key}/.well-known/agent-card.json", "a2a.card", "serve_card"),
]


def endpoints(
    agents: Relay, streams: EventStreams, origins: Collection[str]
) -> list[tuple[str, str, Endpoint]]:
    """Each with its verb and path. A protocol's SDK is loaded when it is first called."""
    loaded: dict[str, ModuleType] = {}
    loading = asyncio.Lock()  # Threads that import one package at once can deadlock.

    async def load(module: str) -> ModuleType:
        if module not in loaded:
            async with loading:
                loaded[module] = await asyncio.to_thread(import_module, f"{__name__}.{module}")
        return loaded[module]

    async def serve(module: str, name: str, request: Request) -> Response:
        caller = Caller(agents, streams, request.headers.get("authorization", ""))
        response: Response = await getattr(await load(module), name)(request, caller)
        return response

    @cache
    def mcp_endpoint(module: ModuleType) -> Any:
        return module.endpoint(agents, streams, origins)

    async def serve_mcp(_: Request) -> Any:
        """To Starlette, a response is any ASGI application."""
        return mcp_endpoint(await load("mcp_tools"))

    served = [(verb, path, partial(serve, module, name)) for verb, path, module, name in _ENDPOINTS]
    return [*served, ("POST", "/mcp", serve_mcp)]
