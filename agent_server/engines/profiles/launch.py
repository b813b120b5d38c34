"""What a profile is given, and what it makes of that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# As an engine sees them. Its home is new for each process, so nobody's own settings are touched.
HOME = "/home/engine"
WORKSPACE = "/workspace"
PORT = 8700
URL = f"http://127.0.0.1:{PORT}"
SERVER = "backstay"  # The name of the MCP server, and of the model's provider.
# A platform tool may wait for a person.
TOOL_SECONDS = 7 * 86_400


@dataclass(frozen=True, slots=True)
class Site:
    token: str  # Stands in for the provider's key too.
    model: str
    context_tokens: int
    tools: Sequence[str]  # The names of the platform's, which are governed where they are served.
    mcp_url = f"{URL}/mcp"

    @property
    def bearer(self) -> str:
        return f"Bearer {self.token}"

    @property
    def mcp_server(self) -> dict[str, Any]:
        return {"url": self.mcp_url, "headers": {"Authorization": self.bearer}}


@dataclass(frozen=True, slots=True)
class Acp:
    """Where an engine departs from the protocol, or adds to it."""

    takes_servers: bool = True  # If not, its settings name the MCP server.
    session: Mapping[str, Any] = field(default_factory=dict)  # More for `session/new`.
    mode: str | None = None
    steer_method: str | None = None  # None is a second prompt.
    steer_prefix: str = ""
    # From the `_meta` of its newest `session_info_update`.
    steer_params: Callable[[Mapping[str, Any]], dict[str, Any]] = lambda _: {}
    asides: tuple[str, ...] = ()  # How the texts begin that are no part of an answer.
    compact_command: str = "/compact"


@dataclass(frozen=True, slots=True)
class Rpc:
    last_event: str  # Of a turn.


@dataclass(frozen=True, slots=True)
class Launch:
    arguments: Sequence[str]
    environment: Mapping[str, str]
    # By their paths in its home. What is not text is written as JSON, which is also YAML.
    files: Mapping[str, Any] = field(default_factory=dict)
    protocol: Acp | Rpc | Literal["text"] = field(default_factory=Acp)
