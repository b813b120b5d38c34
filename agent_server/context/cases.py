"""Keeps one case's turns out of the runs of another, or of none, in the same session.

A run's case is one of its sources. To a run of any other, that source is as good as forgotten.
"""

from agent_server.context.conversations import Conversation
from agent_server.context.holdings import Withheld
from backstay.internal.store.v1.log_pb2 import Event, SourcesWithheld
from backstay.shared.runner.engine import ActiveRun


async def withhold_other_cases(run: ActiveRun, conversation: Conversation) -> None:
    """Call it once the run has been prepared."""
    holdings, turn = conversation.history.holdings, conversation.turn
    # Within a turn, another case can only have come from a parent or a child, as its task.
    earlier = (held for held in holdings.cases if holdings.live[held] < turn.first_sequence)
    others = [held for held in earlier if held.id != turn.case]
    if others:
        withheld = SourcesWithheld(
            from_sequence=min(holdings.live[held] for held in others),
            sources=[held.ref for held in others],
        )
        await run.log.commit(Event(sources_withheld=withheld))
        raise Withheld
