"""The one heartbeat under which a replica holds all its leases."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import grpc

from backstay.internal.store.v1 import store_pb2_grpc
from backstay.internal.store.v1.store_pb2 import (
    WORKER_STATE_HOLDING,
    WORKER_STATE_LEAVING,
    HeartbeatRequest,
    HeartbeatResponse,
)
from backstay.shared.ids import new_id
from backstay.shared.rpc.channel import Peer

_INTERVAL_SECONDS = 0.75
_SHORTEST_INTERVAL_SECONDS = 0.01


class Heartbeat:
    """It beats in a thread, so that a busy event loop cannot cost the replica its leases."""

    def __init__(
        self, store: Peer, on_answer: Callable[[HeartbeatResponse, float], None] | None = None
    ) -> None:
        """`on_answer` is called in the event loop, with the monotonic time of the asking."""
        self.worker_id = new_id()
        self.state = WORKER_STATE_HOLDING
        self.room = 0
        self.runtime = ""
        self._store = store
        self._on_answer = on_answer
        self._wake = threading.Event()
        self._answered = asyncio.Event()

    @asynccontextmanager
    async def beating(self) -> AsyncIterator["Heartbeat"]:
        """Enter once the store knows the worker. Leaving gives up every lease."""
        loop = asyncio.get_running_loop()
        thread = threading.Thread(target=self._beat, args=(loop,), name="heartbeat", daemon=True)
        thread.start()
        try:
            await self._answered.wait()
            yield self
        finally:
            self.state = WORKER_STATE_LEAVING
            self.beat_now()
            await asyncio.to_thread(thread.join)

    def beat_now(self) -> None:
        self._wake.set()

    def _beat(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._store.blocking_channel() as channel:
            stub = store_pb2_grpc.StoreServiceStub(channel)
            while True:
                self._wake.clear()
                request = HeartbeatRequest(
                    worker_id=self.worker_id, state=self.state, room=self.room, runtime=self.runtime
                )
                asked_at = time.monotonic()
                try:
                    # A short deadline, so that another replica is tried before the lease lapses.
                    answer = stub.Heartbeat(request, metadata=self._store.credential, timeout=1)
                except grpc.RpcError:
                    pause = 0.1
                else:
                    loop.call_soon_threadsafe(self._take_answer, answer, asked_at)
                    pause = _INTERVAL_SECONDS
                if request.state == WORKER_STATE_LEAVING:
                    return
                time.sleep(_SHORTEST_INTERVAL_SECONDS)
                self._wake.wait(pause)

    def _take_answer(self, answer: HeartbeatResponse, asked_at: float) -> None:
        self._answered.set()
        if self._on_answer:
            self._on_answer(answer, asked_at)
