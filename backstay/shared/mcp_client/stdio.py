"""The stdio transport. The SDK's own reads a line of any length, and outlives a parent's crash."""

import asyncio
import os
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from backstay.shared.mcp_client.lines import bounded_lines
from backstay.shared.mcp_client.servers import McpServer, NotSent

_INHERITED = ("PATH", "HOME", "LANG", "TMPDIR")
_READ_BYTES = 256 * 1024
_EXIT_SECONDS = 2
# It leads the server's process group, and ends all of it once our end of its pipe closes, be that
# by kill -9. A death signal would reach `npx`, and not the server that it started.
_KEEPER = ["/bin/sh", "-c", "read _; kill -s KILL 0"]


@asynccontextmanager
async def stdio_transport(server: McpServer, *, show_stderr: bool) -> AsyncIterator[Any]:
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    async with AsyncExitStack() as stack:
        keeper = subprocess.Popen(_KEEPER, env={}, process_group=0, stdin=subprocess.PIPE)  # noqa: ASYNC220
        stack.push_async_callback(asyncio.to_thread, keeper.communicate)
        # A socket, as Node's hosts give their servers: uvloop closes a pipe's descriptor twice.
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours, limit=_READ_BYTES)
            stack.callback(writer.transport.abort)
            try:
                process = subprocess.Popen(  # noqa: ASYNC220
                    server.command,
                    env=env | dict(server.env),
                    cwd=server.directory,
                    process_group=keeper.pid,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=None if show_stderr else subprocess.DEVNULL,
                )
            except OSError as error:
                raise NotSent(f"could not be started: {error.strerror}") from None
        stack.push_async_callback(asyncio.to_thread, _stop, process)
        stack.callback(writer.close)

        arrived, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        for work in (_read(reader, arrived), _write(to_send, writer)):
            stack.callback(asyncio.create_task(work).cancel)
        with incoming, outgoing:
            yield incoming, outgoing


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Its input has ended, which asks it to leave."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_SECONDS)
    process.kill()
    process.wait()


async def _read(
    output: asyncio.StreamReader, arrived: MemoryObjectSendStream[SessionMessage | Exception]
) -> None:
    async def chunks() -> AsyncIterator[bytes]:
        while chunk := await output.read(_READ_BYTES):
            yield chunk

    with arrived, suppress(OSError, anyio.BrokenResourceError):
        async for line in bounded_lines(chunks()):
            try:
                message = jsonrpc_message_adapter.validate_json(line, by_name=False)
            except ValueError:  # Many servers print a banner.
                await asyncio.sleep(0)
            else:
                await arrived.send(SessionMessage(message))


async def _write(
    to_send: MemoryObjectReceiveStream[SessionMessage], writer: asyncio.StreamWriter
) -> None:
    with to_send, suppress(OSError):
        async for each in to_send:
            if writer.is_closing():
                return
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            writer.write(f"{text}\n".encode())
            await writer.drain()
