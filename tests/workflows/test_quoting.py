"""What a template quotes keeps its own rule of the data policy."""

import json

import pytest

from tests.support.runs import next_turn
from tests.support.scripted_model import says
from tests.workflows.watching import start, value

ADDRESS = "ann@example.com"


@pytest.mark.parametrize(
    "name",
    ["quote_in_prompt", "quote_in_instructions", "quote_as_item", "quote_to_child", "instruct"],
)
def test_a_model_is_not_shown_what_its_own_rule_redacts(owner, model, name):
    script = model.script(says("Hi"))
    value(start(owner, name, a=script.tag, b=ADDRESS))

    sent = json.dumps(script.requests)
    assert "[REDACTED:email]" in sent
    assert ADDRESS not in sent


def test_nor_is_it_saved_as_a_memory(owner):
    run = start(owner, "quote_in_memory", a="Tea for", b=ADDRESS)

    assert value(run) == ["Preference: Tea for [REDACTED:email]"]


def test_a_models_answer_keeps_its_rule_too(owner, model):
    first, second = model.script(says(ADDRESS)), model.script(says("Hi"))
    value(start(owner, "quote_answer", a=first.tag, b=second.tag))

    assert second.requests[0]["messages"][-1]["content"] == f"{second.tag} [REDACTED:email]"


def test_a_prompt_of_the_input_alone_keeps_the_rule_for_prompts(owner, model):
    script = model.script(says("Hi"))
    value(start(owner, "quote_none", a=f"{script.tag} {ADDRESS}", b=ADDRESS))

    assert ADDRESS in json.dumps(script.requests)


def test_an_output_with_input_that_may_not_leave_stays_out_of_later_turns(owner, model):
    run = owner.start({"item": "Tea", "card": "4242"}, "receipts.print")

    assert run.result()["output"] == {"text": "Tea on 4242"}
    assert next_turn(run, model) == [
        ("user", '{"item":"Tea"}'),
        ("assistant", "(This answer is left out.)"),
    ]
