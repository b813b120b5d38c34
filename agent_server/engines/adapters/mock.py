"""The engine `mock`, which needs no program and no model. Its message is its script."""

import asyncio
from contextlib import suppress

from agent_server.engines.adapters.contract import (
    Adapter,
    CurrentListener,
    Listener,
    NativeCall,
    Prompt,
)
from backstay.errors import BackstayError, Code
from backstay.shared.json_input import parse_json
from backstay.shared.models import tool_alias

_LONGEST_WAIT_SECONDS = 60


class MockAdapter(Adapter):
    def __init__(self, listener: CurrentListener) -> None:
        self._listener = listener
        self._told: list[str] = []
        self._steers: asyncio.Queue[Prompt] = asyncio.Queue()
        self._is_waiting = False

    async def prompt(self, prompt: Prompt) -> None:
        self._told.append(prompt.text)
        listener = self._listener()
        assert listener
        said = [await self._perform(line, listener) for line in prompt.message.splitlines()]
        listener.say("\n".join(said))

    async def steer(self, prompt: Prompt) -> bool:
        if taken := self._is_waiting:
            self._is_waiting = False
            self._told.append(prompt.text)
            self._steers.put_nowait(prompt)
        return taken

    async def _perform(self, line: str, listener: Listener) -> str:
        match line.split(maxsplit=2):
            case ["/call", key, *given]:
                arguments = parse_json("".join(given).encode() or b"{}", "What follows /call")
                if not isinstance(arguments, dict):
                    raise BackstayError(Code.INVALID_INPUT, "/call takes a JSON object.")
                result = await listener.call_tool(tool_alias(key), arguments)
                return result.text
            case ["/run", *words]:
                allowed = await listener.permit(NativeCall("execute", " ".join(words), None))
                return "Allowed." if allowed else "Denied."
            case ["/wait"]:
                return await self._wait()
            case ["/context"]:
                return "\n".join(self._told)
            case ["/fail"]:
                raise BackstayError(Code.ENGINE_FAILED, "The engine mock was told to fail.")
        return line

    async def _wait(self) -> str:
        self._is_waiting = True
        with suppress(TimeoutError):
            return (await asyncio.wait_for(self._steers.get(), _LONGEST_WAIT_SECONDS)).message
        self._is_waiting = False
        return "Nothing came."
