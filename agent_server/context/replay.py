"""From a session's events to its history and its open turn."""

from collections.abc import Iterable

from agent_server.context.history import History
from agent_server.context.summaries import summary_of
from agent_server.context.turn import Turn
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.screening import Screen
from backstay.shared.store.unknown_events import unknown_event


def replay(
    events: Iterable[Event], history: History, turn: Turn | None, screen: Screen
) -> Turn | None:
    """Takes the turn that was open before the events, and gives the one that is open after."""
    for event in history.holdings.shown(events):
        kind = event.WhichOneof("kind")
        if kind is None:
            raise unknown_event(event.sequence)
        if kind == "run_started":
            turn = Turn(event.run_id, event.sequence, screen)
        if kind == "history_summarized":
            history.summary = summary_of(event, screen) or history.summary
        if turn is None or event.run_id != turn.run_id:
            continue  # The ending of a run that never left the queue.
        if kind in ("run_completed", "run_failed", "run_cancelled"):
            history.add(turn, event.sequence, event.run_failed.error.code)
            turn = None
        else:
            turn.apply(event)
    return turn
