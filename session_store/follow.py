"""One Follow stream: many reads in, and their pages out in whatever order they are ready."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing

from backstay.internal.store.v1.store_pb2 import FollowRequest, FollowResponse, Page, Read
from backstay.shared.failures import as_told
from backstay.shared.rpc.multiplexing import answers_to
from backstay.statuses import to_message
from session_store.feed import Feed


async def follow(
    feed: Feed, requests: AsyncIterable[FollowRequest]
) -> AsyncIterator[FollowResponse]:
    async def answer(read: Read) -> Page:
        try:
            return await feed.answer(read)
        except Exception as error:
            told = as_told(error, "a read failed", run_id=read.run_id)
            return Page(read_id=read.read_id, error=to_message(told))

    reads = (
        ([(read.read_id, read) for read in request.reads], request.dropped_read_ids)
        async for request in requests
    )
    async with aclosing(answers_to(reads, answer)) as answers:
        async for pages in answers:
            yield FollowResponse(pages=pages)
