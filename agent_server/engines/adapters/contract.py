"""What an adapter is, and what it tells the run that it works for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from backstay.internal.store.v1.log_pb2 import ToolResult


@dataclass(frozen=True, slots=True)
class Prompt:
    message: str
    briefing: str = ""  # What the engine has yet to be told: instructions, and earlier turns.

    @property
    def text(self) -> str:
        """It never starts with the user's words, which an engine might take for a command."""
        return f"{self.briefing}Message:\n{self.message}"


@dataclass(frozen=True, slots=True)
class NativeCall:
    """A use of one of the engine's own tools, in its own words."""

    kind: str  # As in ACP: `read`, `edit`, `execute` and so on.
    title: str
    details: Any
    more: dict[str, Any] = field(default_factory=dict)  # Such as a diff, or the files' paths.


class Listener(Protocol):
    def note_life(self) -> None: ...

    def say(self, text: str) -> None: ...

    def native_began(self, call_id: str) -> None:
        """Engines report their calls of platform tools in this way too."""

    def native_ended(self, call_id: str, call: NativeCall, *, failed: bool) -> None: ...

    async def permit(self, call: NativeCall, call_id: str = "") -> bool: ...

    async def call_tool(self, alias: str, arguments: dict[str, Any]) -> ToolResult: ...


# None between turns, when what an engine says is dropped and what it asks is refused.
CurrentListener = Callable[[], Listener | None]


class Adapter:
    """One conversation with one engine. Its methods raise a BackstayError with an ENGINE_ code."""

    context_tokens: int | None = None  # As the engine last reported.

    @property
    def is_alive(self) -> bool:
        """Whether it can take the session's next turn."""
        return True

    async def open(self) -> None:
        pass

    async def prompt(self, prompt: Prompt) -> None:
        """Returns when the engine has ended its turn."""
        raise NotImplementedError

    async def steer(self, prompt: Prompt) -> bool:
        """Whether it is sure to have been taken. If it is not, its model requests will show."""
        return False

    async def compact(self) -> None:
        raise NotImplementedError

    async def close(self) -> None:
        pass
