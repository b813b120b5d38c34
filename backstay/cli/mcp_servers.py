"""`backstay mcp`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from backstay.cli.common import ProjectDir, load_dotenv
from backstay.cli.remote import printable

if TYPE_CHECKING:
    from backstay.shared.mcp_client.servers import Pins

app = typer.Typer(help="Pin the tools of the project's MCP servers.", no_args_is_help=True)

Only = Annotated[list[str] | None, typer.Option("--server", help="Only this one. Repeatable.")]


@app.command()
def pin(directory: ProjectDir = Path(), only: Only = None) -> None:
    """Write each server's tools to mcp-pins.json. One that is down keeps its pins."""
    from backstay.shared.mcp_client.servers import PINS_FILE, encode_pins

    pinned, listed, all_answered = _compare(directory, only)
    if listed:
        (directory / PINS_FILE).write_bytes(encode_pins(pinned | listed))
        print(f"Wrote {directory / PINS_FILE}. Models are shown what it says, so review it.")
    sys.exit(not all_answered)


@app.command()
def check(directory: ProjectDir = Path(), only: Only = None) -> None:
    """Compare each server with its pins. The status is 1 if one differs, or is down."""
    pinned, listed, all_answered = _compare(directory, only)
    sys.exit(not all_answered or pinned | listed != pinned)


def _compare(
    directory: Path, only: list[str] | None
) -> tuple[dict[str, "Pins"], dict[str, "Pins"], bool]:
    """The declared servers' pins, what those that were asked list, and whether all of them did."""
    import asyncio
    import os
    from contextlib import aclosing

    from backstay.shared.mcp_client.link import Link
    from backstay.shared.mcp_client.servers import McpServer, NotSent, differences
    from backstay.shared.network.connections import Connections
    from backstay.shared.project import ProjectError
    from backstay.shared.project.mcp_servers import servers_and_pins

    load_dotenv(directory)
    os.environ.setdefault("BACKSTAY_FETCH_BUBBLEWRAP", "true")  # As `serve` does.
    try:
        servers, pinned = servers_and_pins(directory, os.environ)
    except ProjectError as problems:
        sys.exit(str(problems))
    if not servers or set(only or ()) - servers.keys():
        sys.exit(f"The `mcp_servers` in backstay.yaml are: {', '.join(servers) or 'none'}.")
    asked, listed = [servers[name] for name in dict.fromkeys(only or servers)], {}

    async def ask(server: McpServer) -> None:
        async with (
            aclosing(Connections()) as connections,
            aclosing(Link(server, connections, show_stderr=True)) as link,
        ):
            try:
                tools = listed[server.name] = await link.list_tools()
            except NotSent as why:
                print(printable(f"{server.name} {why}."), file=sys.stderr)
            else:
                changes = differences(pinned.get(server.name, {}), tools)
                state = f"has {changes}" if changes else "is as pinned"
                print(printable(f"{server.name} {state}."))

    for server in asked:
        asyncio.run(ask(server))
    return pinned, listed, len(listed) == len(asked)
