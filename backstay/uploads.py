"""The caller's end of a stream of requests with one answer, on an asyncio channel."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any


async def send_stream(start: Callable[[Any], Any], requests: AsyncIterable[Any]) -> Any:
    """The answer to the call that `start` makes of an iterator. What `requests` raises is raised.

    A write that meets the server's refusal makes grpc.aio report INTERNAL in its place. So the
    server first sends its headers and waits, and we stop writing when we see them.
    """
    failures: list[Exception] = []

    async def until_answered() -> AsyncIterator[Any]:
        try:
            async for request in requests:
                if headers.done():
                    return
                yield request
        except Exception as error:  # gRPC would swallow it. The stream ends short, and is refused.
            failures.append(error)

    call = start(until_answered())
    headers = asyncio.ensure_future(call.initial_metadata())
    try:
        return await call
    except Exception:
        if failures:
            raise failures[0] from None
        raise
    finally:
        call.cancel()
        headers.cancel()
