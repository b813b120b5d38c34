from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.models import user_message
from tests.agent.events import (
    completed,
    decoded,
    ended_runs,
    reasoned,
    responded,
    started,
    turn_of,
)
from tests.support.scripted_model import why_refused


@given(st.tuples(ended_runs("a"), ended_runs("b"), ended_runs("c")))
def test_however_runs_end_strict_servers_take_the_next_and_see_no_reasoning(runs):
    turns = [turn_of(*events).encode_ended(last.run_failed.error.code) for *events, last in runs]

    assert why_refused({"messages": decoded(*turns, user_message("Next"))}) is None
    assert b"a private thought" not in b"".join(turns)


@given(ended_runs())
def test_erasing_reasoning_changes_nothing_that_later_runs_see(run):
    *events, last = run
    erased = [event for event in events if not event.HasField("reasoning_kept")]
    code = last.run_failed.error.code

    assert turn_of(*erased).encode_ended(code) == turn_of(*events).encode_ended(code)


@given(ended_runs())
def test_no_ending_hides_a_call_or_whether_it_failed(run):
    *events, last = run

    messages = decoded(turn_of(*events).encode_ended(last.run_failed.error.code))

    assert {
        message["tool_call_id"]: message["content"].startswith("TOOL_FAILED: ")
        for message in messages
        if message["role"] == "tool"
    } == {
        event.tool_completed.tool_call_id: bool(event.tool_completed.result.error_code)
        for event in events
        if event.HasField("tool_completed")
    }


@given(st.permutations("abcd"))
def test_results_keep_the_order_asked_and_calls_stay_open_until_theirs(order):
    turn = turn_of(started("Hi"), responded(call_ids="abcd"))

    for done, call_id in enumerate(order):
        assert [call.tool_call_id for call in turn.open_calls] == sorted(order[done:])
        turn.apply(completed(call_id, call_id.upper()))

    assert turn.open_calls == []
    assert [message["content"] for message in decoded(turn.encode("main"))[2:]] == list("ABCD")


def test_each_steps_reasoning_is_for_its_own_deployment():
    turn = turn_of(
        started("Hi"),
        *(reasoned("one", "first"), responded(call_ids="a"), completed("a")),
        *(responded(call_ids="b"), completed("b")),
        *(reasoned("two", "third"), responded(call_ids="c"), completed("c")),
    )

    def thoughts(deployment):
        return [message.get("reasoning") for message in decoded(turn.encode(deployment))[1::2]]

    assert thoughts("one") == ["first", None, None]
    assert thoughts("two") == [None, None, "third"]
    assert thoughts("three") == [None, None, None]


def test_only_rounds_with_no_valid_call_count_as_invalid():
    invalid, turn, counts = "TOOL_ARGUMENTS_INVALID", turn_of(started("Hi")), []

    for other in (invalid, invalid, "TOOL_FAILED", invalid, None):
        turn.apply(responded(call_ids="ab"), completed("a", "", invalid), completed("b", "", other))
        counts.append(turn.invalid_rounds_in_a_row)

    assert counts == [1, 2, 0, 1, 0]
    assert turn.tool_rounds == 5
