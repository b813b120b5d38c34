"""What a session's earlier runs leave for the model to see."""

from itertools import pairwise

import pytest

from tests.support.runs import conversation, next_turn
from tests.support.scripted_model import calls, fails, says

NO_ANSWER = ("assistant", "(That turn ended before I had answered.)")
OVERFLOW = fails(400, {"message": "This exceeds the maximum context length."})


def test_a_run_sees_the_earlier_turns_of_its_session_alone(member, model):
    script = model.script(calls(("probe__echo", {"text": "a"})), says("It is a."))
    run = member.start(script.tag)
    apart = model.script(says("Elsewhere."))
    member.start(apart.tag).events()

    assert next_turn(run, model) == [
        *(("user", script.tag), ("assistant", ["probe__echo"])),
        *(("tool", "a"), ("assistant", "It is a.")),
    ]
    assert conversation(apart.requests[0]) == [("user", apart.tag)]


def test_another_operation_keeps_the_history_and_brings_its_own_instructions(member, model):
    run = member.start(model.script(says("Hi.")).tag)
    script = model.script(says("Hi again."))

    member.start(script.tag, "kit.brief", sessionId=run.session_id).events()

    (request,) = script.requests
    assert [message["role"] for message in request["messages"]] == ["user", "assistant", "user"]
    assert [tool["function"]["name"] for tool in request["tools"]] == ["kit__add"]


def test_a_failed_run_leaves_its_message_but_no_half_answer(member, model):
    script = model.script(says("Half", finish="length"))

    assert next_turn(member.start(script.tag), model) == [("user", script.tag), NO_ANSWER]


@pytest.mark.parametrize("refusal", [fails(400), OVERFLOW, says(finish="content_filter")])
def test_a_message_that_the_provider_refused_is_not_sent_again(member, model, refusal):
    run = member.start(model.script(refusal).tag)

    assert run.result()["status"] == "failed"
    assert next_turn(run, model) == []


@pytest.mark.parametrize("refusal", [fails(400), says(finish="content_filter")])
def test_a_tool_result_that_the_provider_refused_is_not_sent_again(member, model, refusal):
    script = model.script(
        calls(("kit__add", {"a": 1})),
        calls(("kit__give", {"name": "model"}), ("kit__throw", {"name": "tool error"})),
        refusal,
    )

    assert next_turn(member.start(script.tag, "kit.chat"), model) == [
        *(("user", script.tag), ("assistant", ["kit__add"]), ("tool", "2")),
        ("assistant", ["kit__give", "kit__throw"]),
        ("tool", "(The call succeeded. Its result is left out.)"),
        ("tool", "TOOL_FAILED: (The reason is left out.)"),
        NO_ANSWER,
    ]


def test_a_tool_result_that_overflowed_is_cut_short(member, model):
    script = model.script(calls(("kit__give", {"name": "largest"})))
    run = member.start(script.tag, "kit.chat")

    assert run.result()["error"]["code"] == "CONTEXT_OVERFLOW"
    assert len(script.requests) == 1
    assert next_turn(run, model)[2:] == [("tool", "é" * 1000 + " (cut short)"), NO_ANSWER]


def test_when_the_provider_finds_the_context_too_long_history_is_halved(member, model):
    session = {"sessionId": member.new_session()}
    for _ in range(8):
        member.start(model.script(says("Hi.")).tag, **session)
    script = model.script(*[OVERFLOW] * 9)

    run = member.start(script.tag, **session)

    assert run.result()["error"]["code"] == "CONTEXT_OVERFLOW"
    whole, *shorter = map(conversation, script.requests)
    lengths = [len(each) for each in (whole, *shorter)]
    assert (lengths[0], lengths[-1]) == (17, 1)
    assert all(0 < after <= before // 2 + 1 for before, after in pairwise(lengths))
    assert all(each == whole[-len(each) :] and each[0][0] == "user" for each in shorter)
    assert next_turn(run, model) == whole[:-1]
