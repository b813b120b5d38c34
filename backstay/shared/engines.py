"""The registry of engines. The API, the CLI, the manual and composition all derive from it.

A capability is listed only if `tests/engines` has shown it. How each engine is launched is in
`agent_server/engines/profiles`.
"""

from dataclasses import dataclass
from typing import Literal

DIRECT = "direct"

# The API in which an engine asks its model. A deployment lists any but the first as a capability.
Wire = Literal["chat_completions", "anthropic_messages", "openai_responses", "gemini", "cursor"]

# Each capability, and what happens without it.
FALLBACKS = {
    "steer": "A message for a running turn becomes the session's next run.",
    "supervise": "Composition refuses `subagents`. It can still be another operation's subagent.",
    "approvals": "Its own tools that write or run commands are switched off.",
    "terminal": "Its commands appear as tool events, and in the trajectory.",
    "context_statistics": "Its context is estimated from the size of its last model request.",
    "compact": "Once its context is nearly full, a new process is given the newest turns.",
}

NOT_GOVERNED = (
    "Its model requests are passed on unread. The data policy covers its prompt and the results of "
    "platform tools, and not what it reads itself. Usage is unknown, so budgets count an estimate. "
    "Sensitive operations are refused."
)


@dataclass(frozen=True, slots=True)
class Registered:
    name: str
    title: str
    command: str | None  # None when it runs within the agent server.
    wire: Wire | None  # None when it asks no model.
    capabilities: frozenset[str]

    @property
    def is_governed(self) -> bool:
        """Whether each of its model requests is read, screened and metered."""
        return self.wire in (None, "chat_completions")

    @property
    def needs(self) -> set[str]:
        """What a deployment has to be capable of."""
        return set() if self.wire is None else {"tools" if self.is_governed else self.wire}


def _engine(name: str, title: str, command: str | None, wire: Wire | None, can: str) -> Registered:
    return Registered(name, title, command, wire, frozenset(can.split()))


_CHAT: Wire = "chat_completions"
_USUAL = "supervise approvals"
_MEASURED = f"{_USUAL} context_statistics"
_COMPACTED = f"{_MEASURED} compact"
_FULL = f"{_COMPACTED} steer"

ENGINES = {
    each.name: each
    for each in (
        _engine("claude", "Claude Agent", "claude-agent-acp", "anthropic_messages", _FULL),
        _engine("codex", "Codex", "codex-acp", "openai_responses", _FULL),
        _engine("copilot", "GitHub Copilot CLI", "copilot", _CHAT, f"{_USUAL} compact"),
        _engine("crush", "Crush", "crush", _CHAT, "supervise"),
        _engine("cursor", "Cursor CLI", "cursor-agent", "cursor", _USUAL),
        _engine("dsh", "DeepSeek Harness", "dsh", "anthropic_messages", _MEASURED),
        _engine("gemini", "Gemini CLI", "gemini", "gemini", _MEASURED),
        _engine("goose", "goose", "goose", _CHAT, _FULL),
        _engine("hermes", "Hermes Agent", "hermes", _CHAT, f"{_USUAL} steer"),
        _engine("mock", "A scripted engine, for trials and tests", None, None, f"{_USUAL} steer"),
        _engine("omp", "oh-my-pi", "omp", _CHAT, _FULL),
        _engine("opencode", "OpenCode", "opencode", _CHAT, _FULL),
        _engine("pi", "pi", "pi", _CHAT, _FULL),
        _engine("qwen", "Qwen Code", "qwen", _CHAT, _COMPACTED),
    )
}
OTHER_WIRES = sorted({each.wire for each in ENGINES.values() if each.wire and not each.is_governed})


def can_steer(engine: str) -> bool:
    return engine == DIRECT or (engine in ENGINES and "steer" in ENGINES[engine].capabilities)
