"""Joins what several sources have found for one run."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from itertools import chain, zip_longest

from backstay.internal.store.v1.log_pb2 import Passage
from backstay.shared.limits import MAX_GATHERED_BYTES, MAX_PASSAGES


async def gather_in_turn(searches: Iterable[Awaitable[Sequence[Passage]]]) -> list[Passage]:
    """Side by side. One of each comes in turn, so that the limits cut the worst of each."""
    found = []
    for outcome in await asyncio.gather(*searches, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        found.append(outcome)
    kept: list[Passage] = []
    room = MAX_GATHERED_BYTES
    for passage in chain.from_iterable(zip_longest(*found)):
        if passage is not None and len(kept) < MAX_PASSAGES and passage.ByteSize() <= room:
            kept.append(passage)
            room -= passage.ByteSize()
    return kept
