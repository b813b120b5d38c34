"""A consumer of the store's outbox: it claims deliveries, makes them and acknowledges them."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from backstay.agent.v1.sources_pb2 import Invalidation
from backstay.shared.logs import log
from backstay.shared.tasks import is_outage, repeating

T = TypeVar("T")

# Removes one owner's share of what an invalidation covers. It may be called again, at the same
# time on another replica, and after a crash at any point. If it raises, it is tried again later.
Eraser = Callable[[Invalidation], Awaitable[None]]
# Acknowledges some deliveries by their ids, and leases at most so many more.
Claim = Callable[[Sequence[str], int], Awaitable[Sequence[T]]]

PAUSE_SECONDS = 0.5
_BATCH = 32


def consuming(
    claim: Claim[Invalidation], erasers: Sequence[Eraser]
) -> AbstractAsyncContextManager[None]:
    async def deliver(invalidation: Invalidation) -> bool:
        try:
            for erase in erasers:
                await erase(invalidation)
        except Exception as error:
            if not is_outage(error):
                facts = {"invalidation_id": invalidation.invalidation_id}
                log.exception("a delivery failed", extra=facts)
            return False
        return True

    async def deliver_in_turn(claimed: Sequence[Invalidation]) -> list[str]:
        return [each.invalidation_id for each in claimed if await deliver(each)]

    return draining(claim, deliver_in_turn)


def draining(
    claim: Claim[T], deliver: Callable[[Sequence[T]], Awaitable[list[str]]]
) -> AbstractAsyncContextManager[None]:
    """`deliver` gives the ids of those that it made. The others come again when they are due."""

    async def drain() -> None:
        done: list[str] = []
        while claimed := await claim(done, _BATCH):
            done = await deliver(claimed)

    return repeating(drain, pause=PAUSE_SECONDS)
