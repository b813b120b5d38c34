"""One Follow stream: many reads in, and their pages out in whatever order they are ready."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.store_pb2 import FollowRequest, FollowResponse, Page, Read
from backstay.shared.limits import MIB
from backstay.shared.logs import log
from backstay.statuses import to_message
from session_store.feed import Feed


async def follow(
    feed: Feed, requests: AsyncIterable[FollowRequest]
) -> AsyncIterator[FollowResponse]:
    answering: dict[int, asyncio.Task[None]] = {}
    pages: deque[Page] = deque()
    ready = asyncio.Event()

    async def answer(read: Read) -> None:
        try:
            page = await feed.answer(read)
        except BackstayError as refusal:
            page = Page(read_id=read.read_id, error=to_message(refusal))
        except Exception:
            log.exception("a read failed", extra={"run_id": read.run_id})
            failure = BackstayError(Code.INTERNAL, "The session store failed. See its log.")
            page = Page(read_id=read.read_id, error=to_message(failure))
        del answering[read.read_id]
        pages.append(page)
        ready.set()

    async def receive() -> None:
        async for request in requests:
            for read in request.reads:
                answering[read.read_id] = asyncio.create_task(answer(read))
            for read_id in request.dropped_read_ids:
                if task := answering.pop(read_id, None):
                    task.cancel()

    receiver = asyncio.create_task(receive())
    receiver.add_done_callback(lambda _: ready.set())
    try:
        while not receiver.done():
            await ready.wait()
            ready.clear()
            while pages:
                response, size = FollowResponse(), 0
                while pages and size < MIB:
                    size += pages[0].ByteSize()
                    response.pages.append(pages.popleft())
                yield response
        receiver.result()
    finally:
        for task in (receiver, *answering.values()):
            task.cancel()
