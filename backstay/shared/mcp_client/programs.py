"""Runs a stdio server's program. None outlives the process that started it, even by kill -9."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from backstay.errors import BackstayError
from backstay.shared import sandbox
from backstay.shared.mcp_client.servers import Confinement, McpServer, NotSent
from backstay.shared.sandbox.programs import Program, find_program, installation_of

Pipes = tuple[asyncio.StreamReader, asyncio.StreamWriter]

READ_BYTES = 256 * 1024

_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR")
_EXIT_SECONDS = 2
# It leads the server's process group, and ends all of it once our end of its pipe closes. A death
# signal would reach `npx`, and not the server that it started.
_KEEPER = ["/bin/sh", "-c", "read _; kill -s KILL 0"]


def running(server: McpServer, *, show_stderr: bool) -> AbstractAsyncContextManager[Pipes]:
    """Raises `NotSent`."""
    if server.sandbox:
        return _confined(server, server.sandbox, show_stderr)
    return _unconfined(server, show_stderr)


@asynccontextmanager
async def _confined(server: McpServer, terms: Confinement, show: bool) -> AsyncIterator[Pipes]:
    try:
        project, program, readable, shared = await asyncio.to_thread(_layout, server, terms)
        box = await sandbox.start(
            [program.files[0], *server.command[1:]],
            readable=readable,
            shared=shared,
            emptied=[project],
            network=terms.network,
            env={"PATH": program.search_path, **dict(server.env)},
            cwd=project,
            line_bytes=READ_BYTES,
        )
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else error
        raise NotSent(f"could not be started: {cause}") from None
    except BackstayError as refusal:
        mend = "To trust it without one, give it `sandbox: false`"
        raise NotSent(f"could not be started. {refusal.message} {mend}") from None
    complaints = asyncio.create_task(_pass_on(box.stderr, show))
    async with box:
        try:
            yield box.stdout, box.stdin
        finally:
            box.stdin.close()  # That asks it to leave.
            await asyncio.wait([complaints], timeout=_EXIT_SECONDS)


def _layout(server: McpServer, terms: Confinement) -> tuple[Path, Program, list[Path], list[Path]]:
    project = Path(server.directory).resolve()
    name, *arguments = server.command
    search_path = dict(server.env).get("PATH") or os.environ.get("PATH", os.defpath)
    program = find_program(str(project / name) if "/" in name else name, search_path)
    # Unlike Path's, this test takes a word that is too long to be a name.
    files = [project / each for each in arguments if os.path.isfile(project / each)]  # noqa: PTH113
    named = [each for file in files for each in installation_of(file.resolve())]
    read, write = (
        [(project / each).resolve(strict=True) for each in paths]
        for paths in (terms.read, terms.write)
    )
    return project, program, [*program.readable, *named, *read], write


async def _pass_on(stderr: asyncio.StreamReader, show: bool) -> None:
    while chunk := await stderr.read(READ_BYTES):
        if show:
            sys.stderr.write(chunk.decode(errors="replace"))


@asynccontextmanager
async def _unconfined(server: McpServer, show: bool) -> AsyncIterator[Pipes]:
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    async with AsyncExitStack() as stack:
        keeper = subprocess.Popen(_KEEPER, env={}, process_group=0, stdin=subprocess.PIPE)  # noqa: ASYNC220
        stack.push_async_callback(asyncio.to_thread, keeper.communicate)
        # A socket, as Node's hosts give their servers: uvloop closes a pipe's descriptor twice.
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours, limit=READ_BYTES)
            stack.callback(writer.transport.abort)
            try:
                process = subprocess.Popen(  # noqa: ASYNC220
                    server.command,
                    env=env | dict(server.env),
                    cwd=server.directory,
                    process_group=keeper.pid,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=None if show else subprocess.DEVNULL,
                )
            except OSError as error:
                raise NotSent(f"could not be started: {error.strerror}") from None
        stack.push_async_callback(asyncio.to_thread, _stop, process)
        stack.callback(writer.close)
        yield reader, writer


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Its input has ended, which asks it to leave."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_SECONDS)
    process.kill()
    process.wait()
