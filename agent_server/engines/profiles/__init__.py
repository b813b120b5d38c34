"""How each engine is launched.

Every profile sends model requests to the socket, switches telemetry and updates off, lets platform
tools be called without asking, and has the engine's own writing tools ask first or not be there.
"""

from collections.abc import Callable

from agent_server.engines.profiles import chat, other_wires, pi
from agent_server.engines.profiles.launch import Launch, Site

PROFILES: dict[str, Callable[[Site], Launch]] = {
    each.__name__: each
    for each in (
        *(chat.copilot, chat.crush, chat.goose, chat.hermes, chat.opencode, chat.qwen),
        *(other_wires.claude, other_wires.codex, other_wires.cursor, other_wires.dsh),
        *(other_wires.gemini, pi.omp, pi.pi),
    )
}
