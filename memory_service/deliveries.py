"""This service's end of the store's outbox.

Every eraser is given every invalidation, of any kind, and removes what is its own:

- the source itself, in the named version or in all, unless only one actor's access was revoked;
- what was derived from it, which for a revocation is that actor's alone;
- for the kind `actor`, all that belongs to the actor whose id is the `source_id`.

What goes in turn gets its own tombstone first, with `caused_by=invalidation.invalidation_id`. A
delivery may come just before a derived row is written, so a writer checks its sources afterwards.
"""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from backstay.agent.v1.sources_pb2 import Invalidation
from backstay.internal.store.v1.forgetting_pb2 import ClaimDeliveriesRequest
from backstay.internal.store.v1.forgetting_pb2_grpc import ForgettingServiceStub
from backstay.shared.outbox import Eraser, consuming
from backstay.shared.rpc.channel import Peer


def delivering(store: Peer, erasers: Sequence[Eraser]) -> AbstractAsyncContextManager[None]:
    stub = ForgettingServiceStub(store.channel)

    async def claim(done_ids: Sequence[str], limit: int) -> Sequence[Invalidation]:
        request = ClaimDeliveriesRequest(done_ids=done_ids, limit=limit)
        return (await store.call(stub.ClaimDeliveries, request, repeatable=True)).invalidations

    return consuming(claim, erasers)
