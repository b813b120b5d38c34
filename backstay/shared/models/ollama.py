"""Ollama drops what does not fit its window, and its OpenAI-compatible API cannot forbid that.

Nor does usage show it: whole messages go, and only the rest is counted. Its own API tells.
"""

import asyncio
import os
from typing import Any

import httpx
import msgspec
from msgspec.json import decode, encode

from backstay.agent.v1.events_pb2 import Usage
from backstay.errors import Code
from backstay.shared.models import faults
from backstay.shared.models.faults import Fault
from backstay.shared.models.sending import body_of, headers_for, send, status_fault, url_of
from backstay.shared.network.connections import Connections
from backstay.shared.release import Deployment


class _Loaded(msgspec.Struct):
    name: str
    context_length: int = 0


class _Listing(msgspec.Struct):
    models: list[_Loaded]


class OllamaWindows:
    """A server is asked nothing until one of its answers has shown it to be Ollama."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._windows: dict[tuple[str, str], int] = {}  # In tokens. 0 if it did not say.

    async def check_request(self, deployment: Deployment, body: bytes, sensitive: bool) -> bool:
        """Raises Fault if it would be cut. Returns whether the server was asked."""
        window = self._windows.get((deployment.endpoint, deployment.model))
        # No token of text is shorter than a byte.
        if window is None or (len(body) <= window and b'"image_url"' not in body):
            return False
        response, said = await self._ask(deployment, "chat", _trial(body), sensitive)
        if not response.is_success:
            fault = status_fault(deployment, response, said)
            if fault.code == Code.CONTEXT_OVERFLOW:
                raise _overflow(window)
            if fault.code in (Code.PROVIDER_UNAVAILABLE, Code.RATE_LIMITED):
                raise fault
        return True

    async def check_answer(self, deployment: Deployment, usage: Usage, sensitive: bool) -> None:
        """Notes the window, which shows only while the model is loaded. Raises Fault if the
        answer outgrew it, since Ollama then drops part of the request to make room.
        """
        if _is_hosted(deployment):
            return
        try:
            _, said = await self._ask(deployment, "ps", None, sensitive)
            loaded = decode(said, type=_Listing).models
        except (Fault, ValueError, RecursionError):  # A proxy that passes on only the other API.
            return
        names = deployment.model.lower(), f"{deployment.model.lower()}:latest"
        windows = (each.context_length for each in loaded if each.name.lower() in names)
        window = self._windows[deployment.endpoint, deployment.model] = next(windows, 0)
        if 0 < window < usage.input_tokens + usage.output_tokens:
            raise _overflow(window)

    def forget(self, deployment: Deployment) -> None:
        self._windows.pop((deployment.endpoint, deployment.model), None)

    async def _ask(
        self, deployment: Deployment, path: str, body: bytes | None, sensitive: bool
    ) -> tuple[httpx.Response, bytes]:
        base, mark, query = deployment.endpoint.partition("?")
        url = url_of(base.removesuffix("/v1") + mark + query, f"api/{path}")
        headers, seconds = headers_for(deployment, os.environ), deployment.first_token_seconds
        request = httpx.Request("POST" if body else "GET", url, headers=headers, content=body)
        try:
            async with asyncio.timeout(seconds):
                response = await send(self._connections, deployment, request, sensitive)
                return response, await body_of(response)
        except TimeoutError:
            raise faults.silent(seconds) from None


def _is_hosted(deployment: Deployment) -> bool:
    """Ollama's cloud has no window to set, and would charge for a trial."""
    host = url_of(deployment.endpoint, "").host
    return host == "ollama.com" or deployment.model.endswith((":cloud", "-cloud"))


def _overflow(window: int) -> Fault:
    size = f" of {window:,} tokens" if window else ""
    return Fault(
        Code.CONTEXT_OVERFLOW,
        f"is served by Ollama, which drops part of a request that outgrows its window{size}. "
        "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, and set `context_tokens` to the same.",
    )


def _trial(body: bytes) -> bytes:
    """The same prompt, to be refused if too long. Otherwise it is cached for the real request."""
    request = decode(body)
    trial = {
        "model": request["model"],
        "messages": [_native(message) for message in request["messages"]],
        "tools": request.get("tools"),
        "stream": False,
        "truncate": False,
        "options": {"num_predict": 1},
    }
    if effort := request.get("reasoning_effort"):  # Templates write it into the prompt.
        trial["think"] = effort != "none" and effort
    return encode(trial)


def _native(message: dict[str, Any]) -> dict[str, Any]:
    message["thinking"] = message.pop("reasoning", None)
    if isinstance(parts := message.get("content"), list):
        urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
        message["images"] = [url.partition(",")[2] for url in urls]
        message["content"] = "".join(part.get("text", "") for part in parts)
    for call in message.get("tool_calls", ()):
        call["function"]["arguments"] = msgspec.Raw(call["function"]["arguments"])
    return message
