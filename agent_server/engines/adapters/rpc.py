"""Engines that speak pi's RPC: commands with responses, and events, as lines of JSON."""

import asyncio
import itertools
from typing import Any

import msgspec

from agent_server.engines.adapters.contract import CurrentListener, Listener, NativeCall, Prompt
from agent_server.engines.adapters.process import ProcessAdapter, Starter
from agent_server.engines.profiles.launch import SERVER, Rpc
from backstay.errors import Code
from backstay.shared.tasks import spawn

_UNSHOWN = {
    *("agent_start", "agent_end", "turn_start", "turn_end", "message_start", "message_update"),
    *("message_end", "tool_execution_update", "queue_update", "entry_appended", "ready"),
    *("compaction_start", "compaction_end", "auto_retry_start", "auto_retry_end"),
    *("session_info_changed", "thinking_level_changed", "available_commands_update"),
    "extension_ui_request",
}
_KINDS = {"read": "read", "write": "edit", "edit": "edit", "bash": "execute"}


class RpcAdapter(ProcessAdapter):
    def __init__(self, engine: str, start: Starter, listener: CurrentListener, quirks: Rpc) -> None:
        super().__init__(engine, start, listener)
        self._quirks = quirks
        self._numbers = itertools.count(1)
        self._responses: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self._settled: asyncio.Future[None] | None = None
        self._calls: dict[str, NativeCall] = {}
        self._has_failed = False

    async def _greet(self) -> None:
        self._reading = spawn(self._read())
        await self._command("get_state")

    async def prompt(self, prompt: Prompt) -> None:
        self._calls.clear()
        settled = self._settled = asyncio.get_running_loop().create_future()
        await self._command("prompt", message=prompt.text)
        await self._unless_ended(settled)
        if self._has_failed:
            raise self._fault(Code.ENGINE_FAILED, "got no answer from its model")
        match await self._command("get_session_stats"):
            case {"contextUsage": {"tokens": int(used) | float(used)}}:
                self.context_tokens = int(used)

    async def steer(self, prompt: Prompt) -> bool:
        if self._settled and not self._settled.done():
            await self._command("steer", message=prompt.text)
        return False

    async def compact(self) -> None:
        await self._command("compact")

    async def _command(self, kind: str, **fields: Any) -> Any:
        number = str(next(self._numbers))
        answered = self._responses[number] = asyncio.get_running_loop().create_future()
        await self.send({"id": number, "type": kind, **fields})
        await self._unless_ended(answered)
        if not answered.result().get("success"):
            raise self._fault(Code.ENGINE_FAILED, f"refused {kind}")
        return answered.result().get("data")

    async def _unless_ended(self, awaited: asyncio.Future[Any]) -> None:
        await asyncio.wait([awaited, self._reading], return_when=asyncio.FIRST_COMPLETED)
        if not awaited.done():
            raise await self._ending()

    async def _read(self) -> None:
        while (frame := await self.receive()) is not None:
            match frame:
                case {"type": "response", "id": str(number)} if number in self._responses:
                    self._responses.pop(number).set_result(frame)
                case {"type": "extension_ui_request", "method": "confirm" | "select" | "input"}:
                    spawn(self._answer(frame))
                case {"type": self._quirks.last_event}:
                    if self._settled and not self._settled.done():
                        self._settled.set_result(None)
                case _:
                    if listener := self._listener():
                        self._take(frame, listener)

    def _take(self, frame: dict[str, Any], listener: Listener) -> None:
        match frame:
            case {"assistantMessageEvent": {"type": "text_delta", "delta": str(text)}}:
                listener.say(text)
            case {"type": "message_end", "message": {"role": "assistant", "stopReason": reason}}:
                self._has_failed = reason == "error"
            case {"type": "tool_execution_start", "toolCallId": str(id_), "toolName": str(name)}:
                self._calls[id_] = _native(name, frame.get("args"))
                if not name.startswith(f"mcp__{SERVER}_"):
                    listener.native_began(id_)
            case {"type": "tool_execution_end", "toolCallId": str(id_)} if id_ in self._calls:
                listener.native_ended(id_, self._calls.pop(id_), failed=bool(frame.get("isError")))
            case {"type": str(kind)} if kind in _UNSHOWN:
                pass
            case _:
                self._skip()

    async def _answer(self, question: dict[str, Any]) -> None:
        """The gate asks with the tool's name and arguments. Any other dialog is dismissed."""
        answer: dict[str, Any] = {"cancelled": True}
        try:
            name, arguments = msgspec.json.decode(
                str(question.get("message")), type=tuple[str, Any]
            )
        except (msgspec.DecodeError, RecursionError):
            self._skip()
        else:
            listener = self._listener()
            allowed = listener and await listener.permit(_native(name, arguments))
            answer = {"confirmed": bool(allowed)}
        await self.send({"type": "extension_ui_response", "id": question.get("id"), **answer})


def _native(name: str, arguments: Any) -> NativeCall:
    return NativeCall(_KINDS.get(name, ""), name, arguments)
