"""Before a run's first request: what memory, knowledge bases and modules have to add to it."""

from collections.abc import Sequence
from typing import Protocol

from agent_server.context.turn import Turn
from agent_server.context.withholding import still_valid
from backstay.internal.store.v1.log_pb2 import ContextGathered, Event, Passage
from backstay.shared.passages import gather_in_turn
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
    found = await gather_in_turn(each.gather(run, turn) for each in asked)
    event = Event(context_gathered=ContextGathered(passages=await still_valid(run, found)))
    run.log.add(event)
    turn.apply(event)
