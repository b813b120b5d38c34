"""The one stream that carries a replica's changes to the store.

One batch is in flight at a time, and whatever is proposed meanwhile makes up the next. A proposal
is built only when its batch leaves, so text that arrived while it waited goes as one delta.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

import grpc

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import store_pb2_grpc
from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from backstay.internal.store.v1.store_pb2 import CommitRequest, CommitResponse
from backstay.shared import tracing
from backstay.shared.limits import MIB
from backstay.shared.rpc.channel import CALL_SECONDS, Peer
from backstay.shared.tasks import backoff, repeating
from backstay.statuses import from_message, to_message

_LINGER_SECONDS = 0.02
_BATCH_BYTES = 4 * MIB
_BATCH_CHANGES = 500
_MOST_WAITING = 10 * _BATCH_CHANGES
# Streamed text goes in small batches, which keep this service, the store and the gateway busy at
# once. They grow with the queue, so that a slow database does not add up many waits.
_SMALL_BATCH = 64
_TURNS = 4
# Long enough to hide a restart of the store from a caller who is waiting.
_PATIENCE_SECONDS = 3.0

_UNAVAILABLE = Outcome(
    error=to_message(BackstayError(Code.RUNTIME_UNAVAILABLE, "The session store did not answer."))
)


class Proposal(Protocol):
    # Whether it waits out an outage, however long.
    patient: bool

    def build(self) -> Change | None: ...

    def settle(self, outcome: Outcome) -> None: ...


@dataclass(slots=True)
class _SingleChange:
    change: Change
    outcome: asyncio.Future[Outcome]
    patient: bool

    def build(self) -> Change | None:
        return None if self.outcome.done() else self.change

    def settle(self, outcome: Outcome) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)


class CommitStream:
    def __init__(self, store: Peer) -> None:
        self._store = store
        self._stub = store_pb2_grpc.StoreServiceStub(store.channel)
        self._call: grpc.aio.StreamStreamCall[CommitRequest, CommitResponse] | None = None
        self._proposals: deque[Proposal] = deque()
        self._due = asyncio.Event()
        self._hurried = 0
        self._linger: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator["CommitStream"]:
        async with repeating(self._commit_batch):
            yield self

    async def commit(self, change: Change, *, patient: bool = False) -> Outcome:
        """Raises the store's refusal. After RUNTIME_UNAVAILABLE the change may have committed."""
        if not patient and len(self._proposals) >= _MOST_WAITING:
            raise BackstayError(Code.RATE_LIMITED, "Too many changes are waiting to commit.")
        change.traceparent = tracing.traceparent()
        single = _SingleChange(change, asyncio.get_running_loop().create_future(), patient)
        self.propose(single)
        self.hurry()
        outcome = await single.outcome
        if outcome.HasField("error"):
            refusal = from_message(outcome.error)
            refusal.retry_after = outcome.retry_after_seconds or None
            raise refusal
        return outcome

    def propose(self, proposal: Proposal) -> None:
        """Join the next batch, which leaves within some milliseconds."""
        self._proposals.append(proposal)
        if self._linger is None:
            self._linger = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._due.set)

    def hurry(self) -> None:
        self._hurried += 1
        self._due.set()

    async def _commit_batch(self) -> None:
        await self._due.wait()
        batch = self._take_batch()
        pauses, began = backoff(0.02, 0.25), time.monotonic()
        while batch:
            outcomes = await self._exchange(CommitRequest(changes=[change for _, change in batch]))
            if outcomes is not None:
                for (proposal, _), outcome in zip(batch, outcomes.outcomes, strict=True):
                    proposal.settle(outcome)
                return
            if time.monotonic() - began > _PATIENCE_SECONDS:
                batch = [each for each in batch if _keeps_waiting(each[0])]
                self._proposals = deque(filter(_keeps_waiting, self._proposals))
            await asyncio.sleep(next(pauses))

    def _take_batch(self) -> list[tuple[Proposal, Change]]:
        batch: list[tuple[Proposal, Change]] = []
        text_share = max(_SMALL_BATCH, len(self._proposals) // _TURNS)
        most = min(_BATCH_CHANGES, self._hurried + text_share)
        size = self._hurried = 0
        while self._proposals and size < _BATCH_BYTES and len(batch) < most:
            proposal = self._proposals.popleft()
            if (change := proposal.build()) is not None:
                batch.append((proposal, change))
                size += change.ByteSize()
        if not self._proposals:
            self._due.clear()
            if self._linger:
                self._linger.cancel()
                self._linger = None
        return batch

    async def _exchange(self, request: CommitRequest) -> CommitResponse | None:
        call = self._call = self._call or self._stub.Commit(metadata=self._store.credential)
        try:
            async with asyncio.timeout(CALL_SECONDS):
                await call.write(request)
                response = await call.read()
            if isinstance(response, CommitResponse):
                return response
        except (grpc.RpcError, asyncio.InvalidStateError, TimeoutError):
            pass
        call.cancel()
        self._call = None
        return None


def _keeps_waiting(proposal: Proposal) -> bool:
    if not proposal.patient:
        proposal.settle(_UNAVAILABLE)
    return proposal.patient
