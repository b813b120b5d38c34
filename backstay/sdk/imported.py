"""A module's own past conversations, as its provider of imported sessions gives them."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from backstay.sdk.tools import ToolContext


@dataclass(frozen=True, slots=True)
class ImportedMessage:
    role: Literal["user", "assistant"]
    text: str
    created_at: datetime  # With a time zone.


@dataclass(frozen=True, slots=True)
class ImportedSession:
    id: str  # The module's own. No caller is shown it.
    title: str
    created_at: datetime
    updated_at: datetime
    messages: Sequence[ImportedMessage] = ()  # Oldest first. A list may leave them out.


@dataclass(frozen=True, slots=True)
class ImportedPage:
    sessions: Sequence[ImportedSession]  # The last updated first.
    next_cursor: str | None = None


class SessionProvider(Protocol):
    """Each method, `def` or `async def`, gives only what `context.actor_id` may see right now."""

    def list(
        self, context: ToolContext, cursor: str | None, limit: int, /
    ) -> ImportedPage | Awaitable[ImportedPage]: ...

    def get(
        self, context: ToolContext, session_id: str, /
    ) -> ImportedSession | Awaitable[ImportedSession | None] | None: ...
