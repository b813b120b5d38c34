"""All that a sandbox can reach: the platform's tools and the model, for its own active run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from agent_server.engines.berths import Berth
from agent_server.engines.turn import EngineTurn
from backstay.errors import BackstayError, Code
from backstay.shared.chat_completions import error_response, model_list
from backstay.shared.http_answers import json_response
from backstay.shared.http_bodies import read_body
from backstay.shared.limits import MAX_ENGINE_REQUEST_BYTES
from backstay.shared.mcp_endpoint import Answer, McpEndpoint, Offer, ToolCall
from backstay.shared.models import tool_alias

_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "authorization")


class Endpoint:
    """An ASGI application."""

    def __init__(self, holder_of: Callable[[str], Berth | None]) -> None:
        self._holder_of = holder_of
        self._mcp = McpEndpoint(self._toolbox)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/mcp":
            await self._mcp(scope, receive, send)
            return
        request = Request(scope, receive)
        key = next(filter(None, map(request.headers.get, _KEY_HEADERS)), "")
        token = key.removeprefix("Bearer ")
        try:
            turn = self._active(token)
            if request.method == "POST":
                body = await read_body(request, MAX_ENGINE_REQUEST_BYTES)
                await self._active(token).models.serve(request, body, send)
                return
            if scope["path"] != "/v1/models":
                raise BackstayError(Code.NOT_FOUND, "There is no such path.")
            response = json_response(model_list([turn.briefing.deployment.model]))
        except BackstayError as refusal:
            response = error_response(refusal)
        await response(scope, receive, send)

    def _active(self, token: str) -> EngineTurn:
        berth = self._holder_of(token)
        if berth is None or (turn := berth.open_turn()) is None:
            raise _no_run()
        return turn

    async def _toolbox(self, token: str) -> "_Toolbox":
        """An idle process may still ping, or its client would take the server for lost."""
        if self._holder_of(token) is None:
            raise _no_run()
        return _Toolbox(partial(self._active, token))


@dataclass(frozen=True)
class _Toolbox:
    turn: Callable[[], EngineTurn]  # Asked at the last moment, since a body can take its time.

    async def offers(self) -> Sequence[Offer]:
        return [
            Offer(tool_alias(each.key), each.description, each.parameters)
            for each in self.turn().briefing.tools
        ]

    async def call(self, call: ToolCall) -> Answer:
        result = await self.turn().call_tool(call.name, call.arguments)
        return Answer(result.text, is_error=bool(result.error_code))


def _no_run() -> BackstayError:
    return BackstayError(Code.UNAUTHENTICATED, "The token is for no active run.")
