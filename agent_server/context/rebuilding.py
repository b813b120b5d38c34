"""An attempt's messages, made again from the log as its context version says."""

from collections.abc import Sequence

from agent_server.context.history import History
from agent_server.context.holdings import Holdings
from agent_server.context.records import Attempt
from agent_server.context.replay import replay
from agent_server.context.request import name_window
from agent_server.context.summaries import asking_turn
from backstay.agent.v1.contexts_pb2 import GetContextMessagesResponse
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.screening import Screen

_NOT_REBUILT = ("instructions", "output-schema", "tools", "artifact")


def rebuild(
    attempt: Attempt,
    earlier: Sequence[Event],
    own: Sequence[Event],
    holdings: Holdings,
    screen: Screen,
) -> GetContextMessagesResponse:
    """`earlier` are the events of its summary and its history, and `own` those of its run."""
    context = attempt.record.context
    history = History(context.reach, holdings=holdings)
    for event in earlier:
        if event.sequence == context.summary_sequence:
            replay([event], history, None, screen)
    replay((e for e in earlier if not e.HasField("history_summarized")), history, None, screen)
    if context.narrowed_to:
        history = history.part(0, history.through, context.narrowed_to)
    window = history.whole()

    so_far = (event for event in own if event.sequence < attempt.sequence)
    turn = replay(so_far, History(holdings=holdings), None, screen)
    assert turn is not None
    if context.summarizing:
        turn = asking_turn(turn.run_id, context.reach, screen)
    said = turn.encode("", (), turn.shown_passages(context), context.shed_before)
    carried = turn.caller_history.shown(context.caller_turns_left_out)

    rebuilt = {*name_window(history, window), *turn.name_sources(context)}
    return GetContextMessagesResponse(
        messages_json=b"[%b]" % b",".join([*window.messages, *carried, said]),
        exact=all(each in rebuilt or each.kind in _NOT_REBUILT for each in attempt.sources),
    )
