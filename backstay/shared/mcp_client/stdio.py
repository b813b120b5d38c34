"""The stdio transport. The SDK's own reads a line of any length, and outlives a parent's crash."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from backstay.shared.mcp_client.lines import bounded_lines
from backstay.shared.mcp_client.programs import READ_BYTES, running
from backstay.shared.mcp_client.servers import McpServer


@asynccontextmanager
async def stdio_transport(server: McpServer, *, show_stderr: bool) -> AsyncIterator[Any]:
    async with running(server, show_stderr=show_stderr) as (reader, writer):
        arrived, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        tasks = [*map(asyncio.create_task, (_read(reader, arrived), _write(to_send, writer)))]
        try:
            with incoming, outgoing:
                yield incoming, outgoing
        finally:
            for task in tasks:
                task.cancel()


async def _read(
    output: asyncio.StreamReader, arrived: MemoryObjectSendStream[SessionMessage | Exception]
) -> None:
    async def chunks() -> AsyncIterator[bytes]:
        while chunk := await output.read(READ_BYTES):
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
