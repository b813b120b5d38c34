"""The one stream that carries the events of all of a replica's subscribers.

Each subscriber asks for one page at a time. So a slow one buffers nothing and holds nobody up,
and after a break the stream resumes by asking again for the pages that are still wanted.
"""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from backstay.agent.v1.events_pb2 import RunEvent
from backstay.agent.v1.runs_pb2 import WatchRunRequest
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import store_pb2_grpc
from backstay.internal.store.v1.store_pb2 import FollowRequest, Page, Read
from backstay.shared.bound_tokens import BoundTokens
from backstay.shared.credential import Credential
from backstay.shared.ids import checked_id
from backstay.shared.rpc.channel import CALL_SECONDS, Peer, converted_errors
from backstay.shared.tasks import is_outage, repeating
from backstay.statuses import from_message


@dataclass(slots=True)
class _Wanted:
    read: Read
    page: asyncio.Future[Page | None]  # None is a heartbeat, after which this is a new future.
    asked_at: float


class EventFeed:
    def __init__(self, store: Peer, heartbeat_seconds: float) -> None:
        self._store = store
        self._stub = store_pb2_grpc.StoreServiceStub(store.channel)
        self._tokens = BoundTokens(store.settings.service_token.get_secret_value())
        self._heartbeat_seconds = heartbeat_seconds
        self._read_ids = itertools.count(1)
        self._wanted: dict[int, _Wanted] = {}
        self._unsent = FollowRequest()
        self._due = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["EventFeed"]:
        tick = min(1, self._heartbeat_seconds / 4)
        async with repeating(self._follow), repeating(self._expire_reads, pause=tick):
            yield self

    def watcher(self, token: str, run_id: str) -> Credential:
        """For a subscriber who does not come through WatchRun, which checks these bounds itself."""
        credential = self._tokens.credential_of(token)
        if bounds := credential.bounds:
            bounds.require_rpc("WatchRun")
            bounds.require_object(WatchRunRequest(run_id=run_id))
        return credential

    async def pages(
        self,
        credential: Credential,
        run_id: str,
        after: int,
        *,
        ending_only: bool = False,
        wait: bool = False,
    ) -> AsyncGenerator[tuple[Sequence[RunEvent], bool]]:
        """Pages of events, each with whether it is the last. An empty one is a heartbeat.

        Without `wait` the first comes at once, so that a refusal can precede a response.
        """
        checked_id(run_id, "run")
        while True:
            wanted = self._ask(
                Read(
                    token_hash=credential.token_hash,
                    oidc_token=credential.oidc_token,
                    subject=credential.subject,
                    expires_at=credential.expires_at,
                    run_id=run_id,
                    after=after,
                    wait=wait,
                    ending_only=ending_only,
                )
            )
            try:
                while (page := await wanted.page) is None:
                    yield (), False
            finally:
                wanted.page.cancel()
            if page.HasField("error"):
                error = from_message(page.error)
                if not (wait and is_outage(error)):
                    raise error
                await asyncio.sleep(0.5)
            yield page.events, page.last
            if page.last:
                return
            if page.events:
                after = page.events[-1].sequence
            wait = True

    def _ask(self, read: Read) -> _Wanted:
        read.read_id = next(self._read_ids)
        wanted = _Wanted(read, asyncio.get_running_loop().create_future(), time.monotonic())
        self._wanted[read.read_id] = wanted
        self._unsent.reads.append(read)
        self._due.set()
        return wanted

    async def _follow(self) -> None:
        """One connection's life."""
        self._unsent = FollowRequest(reads=[wanted.read for wanted in self._wanted.values()])
        self._due.set()
        call = self._stub.Follow(metadata=self._store.credential)

        async def send() -> None:
            while await self._due.wait():
                self._due.clear()
                request, self._unsent = self._unsent, FollowRequest()
                await call.write(request)

        sender = asyncio.create_task(send())
        try:
            with converted_errors():
                async for response in call:
                    for page in response.pages:
                        wanted = self._wanted.pop(page.read_id, None)
                        if wanted and not wanted.page.done():
                            wanted.page.set_result(page)
        except BackstayError as error:
            # gRPC calls a write to a lost connection INTERNAL. The store's own errors have an id.
            if error.code == Code.INTERNAL and not error.request_id:
                raise BackstayError(Code.RUNTIME_UNAVAILABLE, error.message) from None
            raise
        finally:
            # Whatever stopped the sender has reached the reader too.
            sender.cancel()
            call.cancel()
            await asyncio.gather(sender, return_exceptions=True)

    async def _expire_reads(self) -> None:
        """One timer for all subscribers, which gives heartbeats also while the store is away."""
        now = time.monotonic()
        for read_id, wanted in list(self._wanted.items()):
            limit = self._heartbeat_seconds if wanted.read.wait else CALL_SECONDS
            if not wanted.page.done():
                if now - wanted.asked_at < limit:
                    continue
                if wanted.read.wait:
                    # The read stands. Asking again would cost a query for every quiet stream.
                    wanted.page.set_result(None)
                    wanted.page, wanted.asked_at = asyncio.get_running_loop().create_future(), now
                    continue
                page = Page()
                page.error.code, page.error.retryable = Code.RUNTIME_UNAVAILABLE, True
                page.error.message = "The session store did not answer."
                wanted.page.set_result(page)
            del self._wanted[read_id]
            self._unsent.dropped_read_ids.append(read_id)
            self._due.set()
