"""Operations with an output or an input of their own shape."""

import json

import pytest

from tests.support.api import refusal, text_of
from tests.support.runs import answered, conversation, next_turn, outline
from tests.support.scripted_model import calls, says

VERDICT = '{"team": "billing", "confidence": 1}'


@pytest.mark.parametrize("written", ["%s", "\n %s\n", "```json\n%s\n```", "<think>Hm.</think>%s"])
def test_structured_output_is_the_result(member, model, written):
    script = model.script(calls(("kit__add", {"a": 1})), says(written % VERDICT))

    run = member.start(script.tag, "kit.classify")

    assert run.result()["output"] == {"team": "billing", "confidence": 1}
    assert '"enum":["billing","delivery"]' in script.requests[0]["messages"][0]["content"]
    assert "response_format" not in script.requests[0]


def test_numbers_keep_their_kind(member, model):
    text = '{"team":"billing","confidence":1,"more":[1.0,0.1,12345678901234567890123]}'
    run = member.start(model.script(says(text)).tag, "kit.classify")
    run.events()

    assert f'"output":{text}' in member.get(f"{run.path}/result").text


@pytest.mark.parametrize(
    ("unfit", "why"),
    [
        (f"Here you are: {VERDICT}", "not valid JSON"),
        ('{"team": "billing", "confidence": NaN}', "not valid JSON"),
        (r'{"team": "billing", "confidence": 1, "note": "\ud800"}', "not valid JSON"),
        ('{"team": "sales", "confidence": 1}', "at /team"),
        ('{"team": "billing"}', '"confidence" is a required property'),
        ("[" * 2000, "nested over 64 levels"),
    ],
    ids=["prose", "NaN", "lone surrogate", "wrong value", "missing", "deep"],
)
def test_an_unfit_answer_is_reset_and_the_model_told_why(member, model, unfit, why):
    script = model.script(says(unfit), says(VERDICT))

    run = member.start(script.tag, "kit.classify")

    events = run.events()
    assert outline(events) == [
        *("run.started", *answered(unfit)[:2], "output.reset step-1"),
        *answered(VERDICT, step=2),
    ]
    assert json.loads(text_of(events)) == run.result()["output"]
    _, rejected, (role, correction) = conversation(script.requests[1])
    assert (rejected, role) == (("assistant", unfit), "user")
    assert why in correction


def test_the_third_unfit_answer_fails_the_run_without_quoting_it(member, model):
    script = model.script(*[says('{"team": "top secret", "confidence": 1}')] * 4)

    run = member.start(script.tag, "kit.classify")

    result = run.result()
    assert (result["error"]["code"], len(script.requests)) == ("OUTPUT_VALIDATION_FAILED", 3)
    assert "output" not in result
    assert "at /team" in result["error"]["message"]
    assert "top secret" not in result["error"]["message"]
    assert [role for role, _ in next_turn(run, model)] == ["user", "assistant"] * 3


def test_only_the_listed_parts_of_an_input_ever_reach_the_provider(member, model):
    script, later = model.script(says("Hi.", finish="length")), model.script(says("Hi."))
    customer = {"name": "N", "email": "private"}
    ticket = {"card_number": "private", "customer": customer, "body": script.tag, "x": "private"}

    run = member.start(ticket, "kit.triage")
    member.start(later.tag, sessionId=run.session_id).events()

    sent = ("user", f'{{"body":"{script.tag}","customer":{{"name":"N"}}}}')
    assert conversation(script.requests[0]) == [sent]
    assert conversation(later.requests[0])[0] == sent
    assert "private" not in str([script.requests, script.headers, later.requests])


def test_an_input_that_does_not_fit_is_refused_without_quoting_it(member):
    response = member.submit({"body": "Hi", "card_number": 4111111111111111}, "kit.triage")

    assert refusal(response) == (400, "INVALID_INPUT")
    assert "at /card_number" in response.text
    assert "41111111" not in response.text
