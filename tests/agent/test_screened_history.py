"""What a conversation keeps of the screening, so that no request has to repeat it."""

from agent_server.context.history import History
from agent_server.context.turn import Turn
from backstay.internal.store.v1.log_pb2 import Egress, Event, ModelRequested
from backstay.shared.screening import Screen
from tests.agent.events import completed, history_of, responded, started, turn_of
from tests.egress.test_screening import KEY


def test_a_window_counts_the_redactions_of_its_own_turns():
    history, turns = history_of([f"{KEY} {KEY}", "Clean.", KEY])

    assert history.window(10**6).redactions == 3
    assert history.window(len(turns[-1]) + 1).redactions == 1
    assert History().window(10**6).redactions == 0


def test_a_turn_is_screened_before_it_is_cut_short():
    turn = turn_of(started(f"{'x' * 980} {KEY}"), responded(call_ids="a"), completed("a"))

    assert KEY[:12].encode() not in turn.encode_ended("CONTEXT_OVERFLOW")


def test_a_turn_that_became_sensitive_is_shown_only_to_sensitive_runs():
    requested = Event(model_requested=ModelRequested(egress=Egress(sensitive=True)))

    for sensitive in (True, False):
        turn = Turn("run", 1, Screen(sensitive=sensitive))
        turn.apply(started("The merger."), requested, responded("Yes."))
        assert bool(turn.encode_ended()) is sensitive
