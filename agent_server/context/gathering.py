"""Before a run's first request: what memory, knowledge bases and modules have to add to it."""

import asyncio
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Protocol

from agent_server.context.turn import Turn
from agent_server.context.withholding import still_valid
from backstay.internal.store.v1.log_pb2 import ContextGathered, Event, Passage
from backstay.shared.limits import MAX_GATHERED_BYTES, MAX_PASSAGES
from backstay.shared.release import Operation
from backstay.shared.runner.engine import ActiveRun


class Gatherer(Protocol):
    def serves(self, operation: Operation) -> bool:
        """Whether the operation has opted in."""

    async def gather(self, run: ActiveRun, turn: Turn) -> Sequence[Passage]:
        """The best first. A BackstayError fails the run, and a resumed run may ask again."""


async def gather(gatherers: Sequence[Gatherer], run: ActiveRun, turn: Turn) -> None:
    """What was found commits with the first request's record, or before it."""
    asked = [each for each in gatherers if each.serves(run.operation)]
    if not asked or turn.passages is not None or turn.steps:
        return
    outcomes = await asyncio.gather(
        *(each.gather(run, turn) for each in asked), return_exceptions=True
    )
    found = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        found.append(await still_valid(run, outcome))
    event = Event(context_gathered=ContextGathered(passages=within_limits(found)))
    run.log.add(event)
    turn.apply(event)


def within_limits(lists: Sequence[Sequence[Passage]]) -> list[Passage]:
    """One of each list in turn, so that what is cut is the worst of each."""
    kept: list[Passage] = []
    room = MAX_GATHERED_BYTES
    for passage in chain.from_iterable(zip_longest(*lists)):
        if passage is not None and len(kept) < MAX_PASSAGES and passage.ByteSize() <= room:
            kept.append(passage)
            room -= passage.ByteSize()
    return kept
