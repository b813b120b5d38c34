"""Any text comes back intact, by every way that it can travel."""

import json

import pytest

from tests.support.api import refusal, text_of
from tests.support.runs import call_tools, conversation, held_run, next_turn
from tests.support.scripted_model import calls, says

TEXTS = {
    "NUL": "a\x00b",
    "emoji": "👩‍🔧🙂",
    "Chinese": "你好，世界。",
    "line separators": "a\u2028b\u2029c\x85d\x0be\x1cf",
    "like SSE": "a\r\n\r\nid: 9\ndata: [DONE]\n\n",
    "like escapes": '\\u0000 \\" %s {0} \ufeff\uffff',
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_in_a_message_arguments_a_result_and_an_answer(member, model, text):
    script = model.script(calls(("probe__echo", {"text": text})), says(*text))

    run = member.start(script.tag + text)

    assert text_of(run.events()) == text
    assert run.result()["output"] == {"text": text}
    turn = [("user", script.tag + text), ("assistant", ["probe__echo"]), ("tool", text)]
    assert conversation(script.requests[1]) == turn
    assert next_turn(run, model) == [*turn, ("assistant", text)]


def test_in_a_queued_input_a_structured_output_and_a_cancels_reason(member, model):
    text = "".join(TEXTS.values())
    first = held_run(member, model)
    verdict = {"team": "billing", "confidence": 1, "note": text}
    script = model.script(says("Hi."), says(json.dumps(verdict)))
    ticket = {"body": script.tag + text, "card_number": text}
    member.start(ticket, "kit.triage", sessionId=first.session_id)
    last = member.start(script.tag, "kit.classify", sessionId=first.session_id)

    first.cancel(reason=text)

    assert first.events()[-1]["reason"] == text
    assert last.result()["output"] == verdict
    assert json.loads(script.requests[0]["messages"][-1]["content"]) == {"body": ticket["body"]}


def test_in_the_name_and_the_id_of_a_call(member, model):
    text = "".join(TEXTS.values()) + "\ud800"

    told = call_tools(member, model, (text, {}), ("kit__add", {"a": 1}, text))

    assert told == ["TOOL_DENIED: No such tool is available to you.", "2"]


def test_a_lone_surrogate_in_a_message_is_refused(member):
    body = json.dumps({"operationKey": "probe.chat", "input": {"message": "a\ud800b"}})

    response = member.post("/api/agent/runs", content=body, headers={"Idempotency-Key": "a"})

    assert refusal(response) == (400, "INVALID_INPUT")


def test_a_lone_surrogate_in_a_result_is_replaced_and_in_arguments_refused(member, model):
    wanted = [("kit__give", {"name": name}) for name in ("surrogate", "nested surrogate", "\ud800")]

    plain, nested, refused = call_tools(member, model, *wanted)

    assert (plain, nested) == ("a\ufffdb", '["a\ufffdb"]')
    assert refused.startswith("TOOL_ARGUMENTS_INVALID")


def test_in_an_answer_a_split_pair_is_joined_and_a_lone_surrogate_replaced(member, model):
    run = member.start(model.script(says("\ud83d", "\ude42 \udc00 \ud800")).tag)

    assert text_of(run.events()) == run.result()["output"]["text"] == "🙂 \ufffd \ufffd"
