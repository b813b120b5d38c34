"""An MCP server as a project declares and pins it, and the ways in which a call to it fails."""

import json
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from backstay.shared.release import JsonSchema

PINS_FILE = "mcp-pins.json"


class Confinement(Struct, frozen=True, kw_only=True):
    """What a stdio server may reach beside its program. Paths are from the project's folder."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    network: bool = False


class McpServer(Struct, frozen=True, kw_only=True):
    """How to reach it. This may hold secrets, and so is no part of a release."""

    name: str
    endpoint: str = ""
    transport: str = "streamable-http"
    headers: tuple[tuple[str, str], ...] = ()
    allowed_hosts: tuple[str, ...] = ()  # These three are as a deployment's.
    ca_certificates: str | None = None
    relay: bool = False
    sensitive: bool = False  # Set for the session that sensitive operations share.
    command: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    directory: str = ""
    sandbox: Confinement | None = Confinement()
    unset: tuple[str, ...] = ()  # Variables that it needs, and that this process lacks.


class Pin(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """All of a tool that Backstay reads. Titles and annotations count for nothing."""

    description: str = ""
    input_schema: JsonSchema
    output_schema: JsonSchema | None = None


Pins = dict[str, Pin]  # By the server's own names.


class McpTool(Struct, frozen=True, kw_only=True):
    server: McpServer
    name: str
    pin: Pin
    timeout_seconds: float


class NotSent(Exception):
    """The tool did not run. The text completes "The MCP server ...", and quotes nothing of it."""


class Lost(Exception):
    """The call was sent, and nothing says what became of it. The text is as `NotSent`'s."""


class TimedOut(Lost):
    pass


def encode_pins(pins: Mapping[str, Pins]) -> bytes:
    """A schema keeps its order, and what a reviewer could not see is escaped."""
    ordered = {server: dict(sorted(pins[server].items())) for server in sorted(pins)}
    text = msgspec.json.format(msgspec.json.encode(ordered)).decode() + "\n"
    visible = (c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    return "".join(visible).encode()


def differences(pinned: Pins, listed: Pins) -> str:
    """Completes "The MCP server has ...". Empty if there are none."""
    groups = {
        "changed": [name for name in pinned if name in listed and listed[name] != pinned[name]],
        "removed": [name for name in pinned if name not in listed],
        "added": [name for name in listed if name not in pinned],
    }
    return " and ".join(f"{how} {_some(names)}" for how, names in groups.items() if names)


def _some(names: list[str], most: int = 10) -> str:
    """A name is the server's text, and may hold anything."""
    shown = ", ".join(ascii(name[:64]) for name in sorted(names)[:most])
    return shown if len(names) <= most else f"{shown} ({len(names)} in all)"
