"""Other protocols' ways to run an operation, each a translation onto the public RPCs."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from types import ModuleType

from starlette.requests import Request
from starlette.responses import Response

from backstay.shared.rpc.relay import Relay
from gateway.fronts.caller import Caller
from gateway.routes.clients import CLIENT_SESSION
from gateway.sse import EventStreams

Endpoint = Callable[[Request], Awaitable[Response]]

# What these protocols' packages send from a page.
BROWSER_HEADERS = [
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


def endpoints(agents: Relay, streams: EventStreams) -> list[tuple[str, str, Endpoint]]:
    """Each with its verb and path. A protocol's SDK is loaded when it is first called."""
    loaded: dict[str, ModuleType] = {}
    loading = asyncio.Lock()  # Threads that import one package at once can deadlock.

    async def serve(module: str, name: str, request: Request) -> Response:
        if module not in loaded:
            async with loading:
                loaded[module] = await asyncio.to_thread(import_module, f"{__name__}.{module}")
        caller = Caller(agents, streams, request.headers.get("authorization", ""))
        response: Response = await getattr(loaded[module], name)(request, caller)
        return response

    return [(verb, path, partial(serve, module, name)) for verb, path, module, name in _ENDPOINTS]
