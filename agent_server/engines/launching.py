"""From a profile to an adapter whose process runs in a sandbox."""

import asyncio
from pathlib import Path

import msgspec

from agent_server.engines.adapters.acp import AcpAdapter
from agent_server.engines.adapters.contract import Adapter, CurrentListener
from agent_server.engines.adapters.rpc import RpcAdapter
from agent_server.engines.adapters.text import TextAdapter
from agent_server.engines.profiles import PROFILES
from agent_server.engines.profiles.launch import HOME, PORT, WORKSPACE, Acp, Launch, Rpc, Site
from backstay.shared import sandbox
from backstay.shared.sandbox.programs import Program
from backstay.shared.scratch import remove


def new_adapter(
    engine: str, program: Program, site: Site, folder: Path, socket: Path, listener: CurrentListener
) -> Adapter:
    launch = PROFILES[engine](site)
    home, workspace = folder / "home", folder / "workspace"

    # Its input is a socket, and such programs read a prompt only from a pipe.
    wrapper = ["/bin/sh", "-c", 'cat | "$@"', "sh"] if launch.protocol == "text" else []

    async def start() -> sandbox.Sandboxed:
        await asyncio.to_thread(_furnish, home, workspace, launch)
        return await sandbox.start(
            [*wrapper, *reversed(program.files), *launch.arguments],
            readable=program.readable,
            writable=[(home, HOME), (workspace, WORKSPACE)],
            env={"HOME": HOME, "PATH": program.search_path, "NO_COLOR": "1", **launch.environment},
            cwd=WORKSPACE,
            bridge=sandbox.Bridge(socket, PORT),
        )

    match launch.protocol:
        case Acp() as quirks:
            return AcpAdapter(engine, start, listener, site, quirks)
        case Rpc() as quirks:
            return RpcAdapter(engine, start, listener, quirks)
    return TextAdapter(engine, start, listener)


def _furnish(home: Path, workspace: Path, launch: Launch) -> None:
    remove(home)
    workspace.mkdir(parents=True, exist_ok=True)
    home.mkdir()  # Never the old one, whose links could lead these files anywhere.
    for name, content in launch.files.items():
        file = home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(
            content.encode() if isinstance(content, str) else msgspec.json.encode(content)
        )
