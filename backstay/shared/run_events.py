"""Reads one run's events from the store."""

from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

from backstay.internal.store.v1.log_pb2 import Event, RunStarted
from backstay.internal.store.v1.workflows_pb2 import ReadRunEventsRequest, ReadRunEventsResponse
from backstay.internal.store.v1.workflows_pb2_grpc import RunLogServiceStub
from backstay.shared.rpc.channel import Peer
from backstay.shared.tasks import patiently


class RunEvents:
    def __init__(self, store: Peer, *, patient: bool) -> None:
        method = RunLogServiceStub(store.channel).ReadRunEvents
        self._read_page = partial(store.call, method, repeatable=True)
        self._patient = patient

    async def read(
        self, run_id: str, kinds: Sequence[str], take: Callable[[Event], object], after: int = 0
    ) -> int:
        """Gives the sequence up to which `take` has had every such event."""
        async for page in self._pages(run_id, kinds, after):
            for event in page.events:
                take(event)
            after = page.through
        return after

    async def each(self, run_id: str, *kinds: str) -> AsyncIterator[Event]:
        async for page in self._pages(run_id, kinds, 0):
            for event in page.events:
                yield event

    async def started(self, run_id: str) -> RunStarted:
        return (await self._page(run_id, ["run_started"], 0)).events[0].run_started

    async def _pages(
        self, run_id: str, kinds: Sequence[str], after: int
    ) -> AsyncIterator[ReadRunEventsResponse]:
        while True:
            yield (page := await self._page(run_id, kinds, after))
            if page.last:
                return
            after = page.through

    async def _page(self, run_id: str, kinds: Sequence[str], after: int) -> ReadRunEventsResponse:
        request = ReadRunEventsRequest(run_id=run_id, after=after, kinds=kinds)
        read = partial(self._read_page, request)
        page: ReadRunEventsResponse = await (patiently(read) if self._patient else read())
        return page
