"""gRPC ends a stream with a bare INTERNAL when a write finds its connection gone."""

import asyncio

import grpc
import pytest

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import store_pb2_grpc
from backstay.internal.store.v1.store_pb2 import FollowResponse, Page
from backstay.shared.credential import Credential
from backstay.shared.ids import new_id
from backstay.shared.rpc.channel import connect
from backstay.shared.store.feed import EventFeed
from backstay.statuses import to_status
from tests.support.settings import caller_settings

BARE = (grpc.StatusCode.INTERNAL, "Failed execute_batch")
THE_STORES_OWN = to_status(BackstayError(Code.INTERNAL, "A bug."), new_id())


class BreaksOnce(store_pb2_grpc.StoreServiceServicer):
    def __init__(self, status):
        self.status = status

    async def Follow(self, requests, context):  # noqa: N802
        status, self.status = self.status, None
        async for request in requests:
            if status:
                await context.abort(*status)
            yield FollowResponse(pages=[Page(read_id=r.read_id, last=True) for r in request.reads])


@pytest.mark.parametrize(("status", "levels"), [(BARE, []), (THE_STORES_OWN, ["ERROR"])])
async def test_the_feed_carries_on_and_logs_only_a_failure_of_the_store(caplog, status, levels):
    server = grpc.aio.server()
    store_pb2_grpc.add_StoreServiceServicer_to_server(BreaksOnce(status), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    settings = caller_settings("t" * 32)
    await server.start()
    try:
        async with (
            asyncio.timeout(20),
            connect(address, settings) as store,
            EventFeed(store, heartbeat_seconds=10).running() as feed,
        ):
            assert [last async for _, last in feed.pages(Credential(b""), new_id(), 0)] == [True]
    finally:
        await server.stop(None)

    assert [record.levelname for record in caplog.records] == levels
