"""What is shown, what is hidden, and how the hidden goes back."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.shared.models import assistant_message
from tests.models.reading import CALL, STOP, fragment, fragments, read, read_as, text
from tests.support.scripted_model import chunk


def sent_back(reply):
    return json.loads(assistant_message(reply.text, reply.calls, reply.reasoning_json))


@pytest.mark.parametrize("name", ["reasoning_content", "reasoning"])
def test_a_reasoning_field_goes_back_under_its_name(name):
    thoughts = b"".join(chunk({name: piece}) for piece in ("Hm \ud83d", "\ude00", "\ud800"))
    reply = read(thoughts, text("Hi"), CALL, STOP).reply
    message = sent_back(reply)
    assert (reply.text, message.pop(name)) == ("Hi", "Hm 😀\ufffd")
    assert message == json.loads(assistant_message(reply.text, reply.calls))


def test_reasoning_is_kept_only_when_there_is_some_and_there_are_calls():
    assert read(chunk({"reasoning": "Hm"}), text("Hi"), STOP).reply.reasoning_json is None
    assert read(chunk({"reasoning": ""}), CALL, STOP).reply.reasoning_json is None


def test_reasoning_details_are_joined_under_their_signatures():
    words = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "abc"}
    pieces = [
        {**words, "text": "One ", "signature": ""},
        {**words, "text": "two.", "signature": None},
        {**words, "text": "", "signature": "s1"},
        {**words, "text": "Three.", "signature": "s2"},
        sealed,
        sealed,
    ]
    reply = read(*(chunk({"reasoning_details": [piece]}) for piece in pieces), CALL, STOP).reply
    assert reply.text == ""
    assert sent_back(reply)["reasoning_details"] == [
        {**words, "text": "One two.", "signature": "s1"},
        *pieces[3:],
    ]


def test_thought_signatures_go_back_where_they_came():
    on_call, on_message = ({"google": {"thought_signature": value}} for value in "ab")
    stream = fragments(
        fragment("{}", "f", index=1, id="x"),
        fragment("{}", "g", index=2, id="y"),
        {"index": 2, "extra_content": on_call},
    )
    message = sent_back(read(stream, chunk({"extra_content": on_message}), STOP).reply)
    assert [call.get("extra_content") for call in message["tool_calls"]] == [None, on_call]
    assert message["extra_content"] == on_message


def test_a_think_block_goes_back_in_the_content():
    reply = read(text("\n<thi", "nk>a < b</", "think>\n", "\nHi"), CALL, STOP).reply
    assert (reply.text, sent_back(reply)["content"]) == ("Hi", "<think>a < b</think>Hi")


def test_a_thinking_part_goes_back_as_one():
    def thinking(words):
        return {"type": "thinking", "thinking": [{"type": "text", "text": words}]}

    reply = read(text([thinking("H")], [thinking("m")], "Hi"), CALL, STOP).reply
    assert reply.text == "Hi"
    assert sent_back(reply)["content"] == [thinking("Hm"), {"type": "text", "text": "Hi"}]


@pytest.mark.parametrize(
    ("pieces", "shown"),
    [
        (["Use <think>", "a</think>"], "Use <think>a</think>"),
        ([" <th", "is>"], " <this>"),
        (["\n", "<thin"], "\n<thin"),
        (["a\ud83d", "\ude00b"], "a😀b"),
        (["a\ud83d", "b"], "a\ufffdb"),
        (["\ude00", "\ud83d", "\ud83d"], "\ufffd" * 3),
    ],
)
def test_visible_text(pieces, shown):
    assert read(text(*pieces), STOP).reply.text == shown


TOKENS = ["<think>", "</think>", "<", "</", "think", ">", " ", "\n", "a", "\ud83d", "\ude00"]


@given(st.sampled_from(["", "<think>"]), st.lists(st.sampled_from(TOKENS)).map("".join))
def test_text_is_the_same_whole_or_a_character_at_a_time(opening, rest):
    content = opening + rest
    expected = re.sub(r"(?s)\A\s*(<think>.*?(</think>\s*|\Z)|\Z)", "", content)
    expected = expected.replace("\ud83d\ude00", "😀")
    expected = re.sub("[\ud83d\ude00]", "\ufffd", expected)
    whole = read_as([text(content), CALL, STOP])
    assert whole.shown == expected
    assert read_as([*map(text, content), CALL, STOP]) == whole
