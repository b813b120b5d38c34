"""Keeps one case's turns out of the runs of another, or of none, in the same session.

A run's case is one of its sources. To a run of any other, that source is as good as forgotten.
"""

from collections.abc import Sequence
from typing import NoReturn

from agent_server.context.conversations import Conversation
from agent_server.context.holdings import Held, Holdings, Withheld
from agent_server.context.memories import Memories
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.sources import MEMORY


async def withhold_other_cases(run: ActiveRun, conversation: Conversation) -> None:
    """Call it once the run has been prepared."""
    holdings, turn = conversation.history.holdings, conversation.turn
    # Within a turn, another case can only have come from a parent or a child, as its task.
    earlier = (held for held in holdings.cases if holdings.live[held] < turn.first_sequence)
    others = [held for held in earlier if held.id != turn.case]
    if others:
        await _withhold(run, holdings, others)


async def withhold_the_refused(
    run: ActiveRun, conversation: Conversation, memories: Memories
) -> None:
    """Once in each run of a case, adapters are asked about the memories that earlier turns had."""
    holdings, turn = conversation.history.holdings, conversation.turn
    if not turn.case or turn.steps:
        return
    earlier = (held for held, since in holdings.live.items() if since < turn.first_sequence)
    had = [held for held in earlier if held.kind == MEMORY]
    if had and (ids := await memories.refused(run, [held.id for held in had])):
        await _withhold(run, holdings, [held for held in had if held.id in ids])


async def _withhold(run: ActiveRun, holdings: Holdings, gone: Sequence[Held]) -> NoReturn:
    await run.log.commit(holdings.withholding(gone))
    raise Withheld
