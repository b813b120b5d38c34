"""One attempt against a server, through the public interface."""

import asyncio
import contextlib

import pytest

from backstay.shared.models import REQUEST_TAIL, AttemptFailed, request_head, user_message
from backstay.shared.release import Deployment

PATIENCE_SECONDS = 20


async def ask(client, url, message="Hello", on_text=lambda _: None, **settings):
    deployment = Deployment(name="main", endpoint=url, model="small", **settings)
    body = request_head(deployment, "", [], None) + user_message(message) + REQUEST_TAIL
    async with asyncio.timeout(PATIENCE_SECONDS):
        return await client.stream(deployment, body, on_text)


async def failure(client, url, *arguments, **settings):
    with pytest.raises(AttemptFailed) as caught:
        await ask(client, url, *arguments, **settings)
    assert "'main'" in caught.value.message
    assert "127.0.0.1" not in caught.value.message
    return caught.value


async def happens(event):
    return await asyncio.to_thread(event.wait, PATIENCE_SECONDS)


@contextlib.asynccontextmanager
async def bare_server(*writes, then_every_10_ms=b""):
    """For what the scripted model cannot say: broken HTTP, and replies with no end."""

    async def answer(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            await reader.read(2**16)
            writer.writelines(writes)
            while then_every_10_ms:
                writer.write(then_every_10_ms)
                await writer.drain()
                await asyncio.sleep(0.01)
            writer.write_eof()
            await reader.read()

    async with asyncio.TaskGroup() as answers:
        server = await asyncio.start_server(
            lambda *streams: answers.create_task(answer(*streams)), "127.0.0.1"
        )
        with contextlib.closing(server):
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
