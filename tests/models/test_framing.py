import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstay.errors import Code
from backstay.shared.limits import MAX_ANSWER_BYTES
from backstay.shared.models.sse import MAX_EVENT_BYTES
from tests.models.reading import CALL, STOP, fragment, fragments, read, read_as, read_large, text
from tests.support.scripted_model import DONE, chunk, event

HELLO = text("Hel", "lo") + STOP
SEVERAL_LINES = b'data: {"choices":\ndata\n: between\ndata: [{"delta":{"content":"Hello"}}]}\n\n'


@pytest.mark.parametrize(
    "stream",
    [
        pytest.param(HELLO, id="plain"),
        pytest.param(HELLO.replace(b"data: ", b"data:"), id="no space"),
        pytest.param(SEVERAL_LINES + STOP, id="several lines"),
        pytest.param(b": hi\n\n" + HELLO.replace(b"\n\n", b"\n: hi\n\n:\n\n"), id="comments"),
        pytest.param(b"\n\ndata:\n\ndata\n\ndata: \ndata: \n\n\n" + HELLO, id="empty events"),
        pytest.param(b"id: 1\nretry: 5\nevent: chunk\n" + HELLO, id="other fields"),
        pytest.param(b"event: ping\ndata: 12:00:00\n\n" + HELLO, id="ping"),
        pytest.param(b"\xef\xbb\xbf" + HELLO, id="byte order mark"),
        pytest.param(HELLO + b"data: junk\n\n" + text("!"), id="junk after the end"),
        pytest.param(text("Hello") + b"data: [DONE]", id="no last line end"),
    ],
)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_frames_as_the_standard_says(stream, line_end):
    assert read(stream.replace(b"\n", line_end)).reply.text == "Hello"


def unescaped(content):
    value = {"choices": [{"delta": {"content": content}}]}
    return b"data: %b\n\n" % json.dumps(value, ensure_ascii=False).encode()


@pytest.mark.parametrize("encode", [text, unescaped])
def test_unusual_characters_arrive_intact(encode):
    content = "a\u2028b\u2029c\x85d\x00\r\n\n😀你好\ufeff"
    assert read(encode(content), STOP).reply.text == content


def test_bytes_that_are_not_utf8_are_replaced():
    assert read(text("a#b").replace(b"#", b"\xff"), STOP).reply.text == "a\ufffdb"


def test_a_line_of_600_kilobytes():
    content = "你" * 200_000
    stream = unescaped(content) + STOP
    assert read_as(stream[at : at + 1] for at in range(len(stream))).reply.text == content


@pytest.mark.parametrize(
    ("opening", "unit"), [(b"data: ", b"a"), (b"", b"data: " + b"a" * 99 + b"\n"), (b"{", b" ")]
)
def test_an_endless_line_event_or_document_is_bounded(opening, unit):
    block = unit * (2**16 // len(unit))
    reads = iter([opening, *[block] * (2 * MAX_EVENT_BYTES // len(block))])
    assert read_as(reads).code == Code.OUTPUT_TRUNCATED
    assert list(reads)


def test_an_answer_may_fill_the_limit_in_one_event():
    content = "😀" * (MAX_ANSWER_BYTES // 4)
    assert read_large(text(content), STOP).reply.text == content
    assert read_large(text(content, "!"), STOP).code == Code.OUTPUT_TRUNCATED


def test_text_arguments_and_reasoning_share_the_limit():
    third = "a" * (MAX_ANSWER_BYTES // 3 + 1)
    parts = [text(third), fragments(fragment(third, "f")), chunk({"reasoning": third})]
    assert read_large(*parts[:2], STOP).reply
    assert read_large(*parts, STOP).code == Code.OUTPUT_TRUNCATED


def test_reasoning_is_limited_as_it_will_be_stored():
    quotes = chunk({"reasoning": '"' * (MAX_ANSWER_BYTES // 2)})
    assert read_large(quotes, CALL, STOP).code == Code.OUTPUT_TRUNCATED


def completion(message, finish="stop"):
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": 3}}


def document(value):
    return b"\n" + json.dumps(value, indent=1).encode()


@pytest.mark.parametrize("encode", [document, event])
def test_a_whole_completion_in_place_of_chunks(encode):
    same = fragment("{}", "f")
    outcome = read(encode(completion({"content": "<think>a</think>Hi", "tool_calls": [same] * 2})))
    assert (outcome.reply.text, outcome.usage.input_tokens) == ("Hi", 3)
    assert outcome.calls == [("f", "", b"{}")] * 2
    assert read(encode(completion({"content": "Hi"}, "length"))).code == Code.OUTPUT_TRUNCATED


def test_a_message_after_deltas_is_not_shown_again():
    assert read(text("Hi"), event(completion({"content": "Hi"})), DONE).reply.text == "Hi"


def test_a_stream_of_different_messages_is_not_cut_to_its_first():
    messages = [event(completion({"content": piece}, None)) for piece in ("Hel", "lo")]
    assert read(*messages, DONE).code == Code.PROVIDER_UNAVAILABLE


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"\n<!doctype html><p>Sign in", Code.PROVIDER_REJECTED),
        (b'{"error": {"message": "No."}}', Code.PROVIDER_UNAVAILABLE),
        (b'[{"error": {"message": "No."}}]', Code.PROVIDER_UNAVAILABLE),
        (b'{"message": {"content": "a"}}\n{"done": true}\n', Code.PROVIDER_UNAVAILABLE),
        (b'{"status": "ok"}', Code.OUTPUT_EMPTY),
        (b"", Code.STREAM_INTERRUPTED),
    ],
)
def test_a_body_that_is_no_completion(body, code):
    assert read(body).code == code


@pytest.mark.parametrize(
    "data", [b'{"choices": [', b'{"choices": 3}', b"Oops", b'{"a":' + b"[" * 100_000], ids=len
)
def test_an_unreadable_event_is_never_skipped(data):
    assert read_large(CALL, b"data: %b\n\n" % data, STOP).code == Code.PROVIDER_UNAVAILABLE


FIELDS = st.sampled_from(
    [
        *("index", "id", "function", "name", "arguments", "extra_content", "type", "text"),
        *("thinking", "signature", "prompt_tokens", "prompt_tokens_details"),
    ]
)
WORDS = st.sampled_from(["", "{", "{}", "<think>", "\ud83d", "\ude00", "reasoning.text", "text"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=4),
    max_leaves=8,
)
DELTA_FIELDS = st.sampled_from(["content", "reasoning", "reasoning_details", "tool_calls"])


@given(st.lists(st.tuples(DELTA_FIELDS, ANY_JSON, ANY_JSON), max_size=4))
def test_any_json_ends_in_a_reply_or_a_fault(chunks):
    events = [
        event({"choices": [{"delta": {name: value}}], "usage": usage})
        for name, value, usage in chunks
    ]
    assert read_as([CALL, *events, STOP]) == read_as([b"".join([CALL, *events, STOP])])
