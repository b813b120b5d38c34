"""Reasoning whose opening `<think>` the chat template wrote."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.models.templates import Templates
from backstay.shared.release import Deployment
from tests.models.asking import ask, failure
from tests.models.reading import CALL, STOP, read, read_as, text
from tests.models.test_reasoning import TOKENS, sent_back
from tests.support.scripted_model import DONE, chunk, says

LEAK = "Private.\n</think>\n\nHi."


@pytest.mark.parametrize(
    ("name", "opens"),
    [
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", True),
        ("Qwen/QwQ-32B", True),
        ("Qwen3-30B-A3B-Thinking-2507-Q4_K_M.gguf", True),
        ("Qwen/Qwen3-8B", False),
        ("deepseek-chat", False),
        ("gemini-2.0-flash-thinking-exp", False),
    ],
)
def test_known_models_go_by_name_unless_the_project_says(name, opens):
    def verdict(said):
        deployment = Deployment(name="main", endpoint="", model=name, opens_think=said)
        return Templates().opens_think(deployment)

    assert [verdict(None), verdict(True), verdict(False)] == [opens, True, False]


@pytest.mark.parametrize(
    ("stream", "shown"),
    [
        (text("Hm <", "a\n</th", "ink>\n\n", "Use </think>"), "Use </think>"),
        (text("</think>Hi"), "Hi"),
        (text("<think>Hm</think>Hi"), "Hi"),
        (text(" ", " No \ud83d", "\ude00 </thi"), "  No 😀 </thi"),
        (chunk({"reasoning": "Hm"}) + text("a</think>b"), "a</think>b"),
        (chunk({"reasoning": "Hm", "content": "a</think>b"}), "a</think>b"),
        (text("Hm") + chunk({"reasoning": "Hm"}) + text("</think>Hi"), "Hi"),
    ],
)
def test_text_is_held_until_it_is_known_what_it_is(stream, shown):
    assert read(stream, STOP, opens_think=True).shown == shown


def test_reasoning_that_is_cut_off_is_not_shown():
    assert read(text("Hm"), opens_think=True).shown == ""
    assert read(text("Hm"), chunk(finish="length"), DONE, opens_think=True).shown == ""


def test_only_reasoning_goes_back_as_reasoning():
    reply = read(text("Hm</think>Hi"), CALL, STOP, opens_think=True).reply
    assert sent_back(reply)["content"] == "<think>Hm</think>Hi"
    assert read(text("Hi"), CALL, STOP, opens_think=True).reply.reasoning_json is None


@given(st.lists(st.sampled_from(TOKENS)).map("".join))
def test_held_text_is_the_same_whole_or_a_character_at_a_time(content):
    whole = read_as([text(content), CALL, STOP], opens_think=True)
    assert read_as([*map(text, content), CALL, STOP], opens_think=True) == whole


@pytest.mark.parametrize("content", [LEAK, "Private.</think>Hi.", "想一想。</think>Hi."])
async def test_another_model_gives_itself_away_once(client, model, content):
    script = model.script(*[says(content)] * 3)
    error = await failure(client, model.url, script.tag)
    assert error.retryable
    assert "`opens_think: true`" in error.message

    shown = []
    for _ in range(2):
        await ask(client, model.url, script.tag, shown.append)
    assert shown == ["Hi.", "Hi."]


async def test_that_is_forgotten_after_an_answer_with_no_reasoning(client, model):
    script = model.script(says(LEAK), says("Hi."), says("Write </think> there."))
    await failure(client, model.url, script.tag)
    assert (await ask(client, model.url, script.tag)).text == "Hi."
    assert (await ask(client, model.url, script.tag)).text == "Write </think> there."


@pytest.mark.parametrize(
    "content",
    [
        "Split at </think> first.",
        "</think> ends the block.",
        "Match `.</think>` there.",
        "Like so:\n```\nHm\n</think>\n```",
        "Like so:\n~~~\nHm\n</think>\n~~~",
        "Like so:\n<think>\nHm\n</think>\nHi",
        "The tag is:\n</think>\n",
    ],
)
async def test_an_answer_that_mentions_the_tag_stays_whole(client, model, content):
    assert (await ask(client, model.url, model.script(says(content)).tag)).text == content


async def test_nothing_is_guessed_where_there_is_no_doubt(client, model):
    script = model.script(says({"reasoning": "Hm"}, LEAK), says(f"<think>Hm</think>{LEAK}"))
    for _ in range(2):
        assert (await ask(client, model.url, script.tag)).text == LEAK
    script = model.script(says(LEAK))
    assert (await ask(client, model.url, script.tag, opens_think=False)).text == LEAK
