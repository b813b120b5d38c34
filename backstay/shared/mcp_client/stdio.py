"""The stdio transport. The SDK's own reads a line of any length, and outlives a parent's crash."""

import asyncio
import os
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
    loop = asyncio.get_running_loop()
    async with AsyncExitStack() as stack:
        keeper = await asyncio.to_thread(_start, _KEEPER, {}, 0)
        stack.push_async_callback(asyncio.to_thread, keeper.communicate)
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        try:
            process = await asyncio.to_thread(
                _start,
                list(server.command),
                env | dict(server.env),
                keeper.pid,
                cwd=server.directory,
                stdout=subprocess.PIPE,
                stderr=None if show_stderr else subprocess.DEVNULL,
            )
        except OSError as error:
            raise NotSent(f"could not be started: {error.strerror}") from None
        stack.push_async_callback(asyncio.to_thread, _stop, process)

        output = asyncio.StreamReader(_READ_BYTES)
        reading, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(output), process.stdout
        )
        stack.callback(reading.close)
        writing, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        stack.callback(lambda: writing.is_closing() or writing.abort())

        arrived, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        for work in (_read(output, arrived), _write(to_send, writing)):
            stack.callback(asyncio.create_task(work).cancel)
        with incoming, outgoing:
            yield incoming, outgoing


def _start(
    command: list[str], env: dict[str, str], group: int, **options: Any
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(command, env=env, process_group=group, stdin=subprocess.PIPE, **options)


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
    to_send: MemoryObjectReceiveStream[SessionMessage], pipe: asyncio.WriteTransport
) -> None:
    with to_send:
        async for each in to_send:
            # One that asks without reading the answers must not fill our memory with them.
            while not pipe.is_closing() and pipe.get_write_buffer_size() > _READ_BYTES:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            if pipe.is_closing():
                return
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            pipe.write(f"{text}\n".encode())
