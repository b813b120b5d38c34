"""Engines that speak the Agent Client Protocol. The library takes a second to import."""

from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection
from msgspec import Struct

from agent_server.engines.adapters.contract import CurrentListener, Listener, NativeCall, Prompt
from agent_server.engines.adapters.process import ProcessAdapter, Starter
from agent_server.engines.profiles.launch import SERVER, WORKSPACE, Acp, Site
from backstay.errors import BackstayError, Code

T = TypeVar("T")

# With this, engines keep their warnings out of their answers.
_CAPABILITIES: dict[str, Any] = {"session": {"notices": {}}}
_UNSHOWN = {
    *("agent_thought_chunk", "user_message_chunk", "plan", "available_commands_update"),
    *("current_mode_update", "config_option_update", "session_info_update", "notice"),
}
_STOPS = {
    "max_tokens": (Code.OUTPUT_TRUNCATED, "reached its limit of tokens"),
    "max_turn_requests": (Code.TOOL_ROUNDS_EXCEEDED, "reached its limit of model requests"),
    "refusal": (Code.CONTENT_FILTERED, "refused to go on"),
}


# The library's own models refuse more than engines keep to. These hold only what is read.
class _Call(Struct, rename="camel"):
    tool_call_id: str
    kind: str | None = None
    title: str | None = None
    status: str | None = None
    raw_input: Any = None
    content: Any = None
    locations: Any = None


class _Option(Struct, rename="camel"):
    option_id: str
    kind: str


class _PermissionRequest(Struct, rename="camel"):
    tool_call: _Call
    options: list[_Option]


class _Notification(Struct, rename="camel"):
    session_id: str
    update: dict[str, Any]


class _Session(Struct, rename="camel"):
    session_id: str


class _Stop(Struct, rename="camel"):
    stop_reason: str


class AcpAdapter(ProcessAdapter):
    def __init__(
        self, engine: str, start: Starter, listener: CurrentListener, site: Site, quirks: Acp
    ) -> None:
        super().__init__(engine, start, listener)
        self._site = site
        self._quirks = quirks
        self._connection: Connection | None = None
        self._session = ""
        self._calls: dict[str, _Call] = {}
        self._prompts = 0  # Those under way.
        self._meta: dict[str, Any] = {}

    async def _greet(self) -> None:
        self._connection = Connection(self._handle, self)
        hello = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": _CAPABILITIES}
        await self._request("initialize", hello, dict[str, Any])
        header = {"name": "Authorization", "value": self._site.bearer}
        server = {"type": "http", "name": SERVER, "url": self._site.mcp_url, "headers": [header]}
        wanted = {"cwd": WORKSPACE, "mcpServers": [server] if self._quirks.takes_servers else []}
        wanted |= self._quirks.session
        self._session = (await self._request("session/new", wanted, _Session)).session_id
        if mode := self._quirks.mode:
            await self._request("session/set_mode", self._about(modeId=mode), object)

    async def close(self) -> None:
        await super().close()
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def prompt(self, prompt: Prompt) -> None:
        self._calls.clear()
        await self._prompt(prompt.text)

    async def steer(self, prompt: Prompt) -> bool:
        quirks = self._quirks
        if self._prompts and quirks.steer_method:
            params = self._about(prompt=_blocks(prompt.text), **quirks.steer_params(self._meta))
            with suppress(BackstayError):  # Its turn has ended, or that prompt fails too.
                await self._request(quirks.steer_method, params, object)
        elif self._prompts:
            await self._prompt(quirks.steer_prefix + prompt.text)
        return False

    async def compact(self) -> None:
        await self._prompt(self._quirks.compact_command)

    async def _prompt(self, text: str) -> None:
        self._prompts += 1
        try:
            stop = await self._request("session/prompt", self._about(prompt=_blocks(text)), _Stop)
        finally:
            self._prompts -= 1
        if stop.stop_reason in _STOPS:
            raise self._fault(*_STOPS[stop.stop_reason])

    def _about(self, **fields: Any) -> dict[str, Any]:
        return {"sessionId": self._session, **fields}

    async def _request(self, method: str, params: dict[str, Any], shape: type[T]) -> T:
        assert self._connection
        try:
            return msgspec.convert(await self._connection.send_request(method, params), shape)
        except RequestError as error:  # Its text may quote the conversation.
            number = error.code if isinstance(error.code, int) else 0
            raise self._fault(Code.ENGINE_FAILED, f"refused {method} (error {number})") from None
        except msgspec.ValidationError:
            raise self._fault(Code.ENGINE_PROTOCOL_ERROR, f"answered {method} wrongly") from None
        except ConnectionError:
            raise await self._ending() from None

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        with suppress(msgspec.ValidationError):
            if method == "session/request_permission":
                return await self._permit(msgspec.convert(params, _PermissionRequest))
            if method == "session/update":
                told = msgspec.convert(params, _Notification)
                if told.session_id == self._session and (listener := self._listener()):
                    self._take(told.update, listener)
                return None
        self._skip()
        if not is_notification:
            raise RequestError.method_not_found(method)
        return None

    def _take(self, update: dict[str, Any], listener: Listener) -> None:
        match update:
            case {"sessionUpdate": "session_info_update", "_meta": dict(meta)}:
                self._meta = meta
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                if not text.startswith(self._quirks.asides):
                    listener.say(text)
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                news = msgspec.convert(update, _Call)
                if update["sessionUpdate"] == "tool_call" and not self._is_ours(news):
                    listener.native_began(news.tool_call_id)
                call = self._calls[news.tool_call_id] = self._merged(news)
                if call.status in ("completed", "failed"):
                    del self._calls[call.tool_call_id]
                    native = NativeCall(call.kind or "", call.title or "", call.raw_input)
                    listener.native_ended(call.tool_call_id, native, failed=call.status == "failed")
            case {"sessionUpdate": "usage_update", "used": int(used)}:
                self.context_tokens = used
            case {"sessionUpdate": str(kind)} if kind in _UNSHOWN:
                pass
            case _:
                self._skip()

    def _is_ours(self, call: _Call) -> bool:
        """Each engine titles them in its own way. This only keeps them from being listed twice."""
        title = call.title or ""
        is_named = call.kind in (None, "other") or any(each in title for each in self._site.tools)
        return is_named and SERVER in title.lower()

    def _merged(self, news: _Call) -> _Call:
        given = {name: v for name, v in msgspec.structs.asdict(news).items() if v is not None}
        return msgspec.structs.replace(self._calls.get(news.tool_call_id, news), **given)

    async def _permit(self, request: _PermissionRequest) -> dict[str, Any]:
        """Never for good: each use is asked about."""
        call = self._merged(request.tool_call)
        beside = {"content": call.raw_input and call.content, "locations": call.locations}
        more = {name: each for name, each in beside.items() if each}
        native = NativeCall(call.kind or "", call.title or "", call.raw_input or call.content, more)
        # Where a kind comes twice, the first is the narrower.
        options = {each.kind: each.option_id for each in reversed(request.options)}
        listener = self._listener()
        can_allow = "allow_once" in options
        allowed = listener and can_allow and await listener.permit(native, call.tool_call_id)
        if (chosen := options.get("allow_once" if allowed else "reject_once")) is None:
            return {"outcome": {"outcome": "cancelled"}}
        return {"outcome": {"outcome": "selected", "optionId": chosen}}


def _blocks(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}]
