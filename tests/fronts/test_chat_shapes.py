"""The chat completion shapes, as the `openai` package reads them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from backstay.agent.v1.events_pb2 import Usage
from backstay.errors import BackstayError, Code
from backstay.shared.chat_completions import DONE, Completion, decode_request, error_response
from backstay.shared.models import RequestedCall

HELLO = {"role": "user", "content": "Hello"}
CALLS = [RequestedCall("find", "a", b'{"id":1}'), RequestedCall("find", "b", None)]


@given(st.lists(st.text(min_size=1), min_size=1), st.sampled_from([[], CALLS]))
def test_a_stream_adds_up_to_the_whole_answer(pieces, calls):
    completion = Completion("1", "shop.chat", streams_usage=True)
    usage = Usage(input_tokens=3, output_tokens=2, cached_tokens=1)
    frames = [completion.opening(), *map(completion.text, pieces), completion.closing(calls, usage)]
    state = ChatCompletionStreamState()
    for line in filter(None, b"".join(frames).removesuffix(DONE).decode().splitlines()):
        state.handle_chunk(ChatCompletionChunk.model_validate_json(line.removeprefix("data: ")))

    def said(answer):
        message = answer.choices[0].message
        called = [(call.id, call.function.arguments) for call in message.tool_calls or ()]
        return message.content, called, answer.choices[0].finish_reason, answer.usage.total_tokens

    whole = ChatCompletion.model_validate(completion.whole("".join(pieces), calls, usage))
    assert said(state.get_final_completion()) == said(whole)
    assert said(whole)[0] == "".join(pieces)


def test_unknown_usage_is_not_zero():
    assert "usage" not in Completion("1", "m").whole("Hi", usage=Usage(input_tokens=3))


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": []}, "$.messages"),
        ({"messages": [{"role": "tool", "content": "1"}]}, "tool_call_id"),
        ({"messages": [{"role": "user", "content": [{"type": "file"}]}]}, "content[0].type"),
        ({"messages": [{"role": "user", "content": "Cut \ud83d"}]}, "lone surrogate"),
        ({"n": 2}, "$.n"),
        ({"tools": [{"type": "custom"}]}, "$.tools[0]"),
    ],
)
def test_a_bad_request_names_its_place(fields, named):
    with pytest.raises(BackstayError) as refusal:
        decode_request(json.dumps({"messages": [HELLO], **fields}).encode())
    assert refusal.value.code == Code.INVALID_INPUT
    assert named in refusal.value.message


def test_what_is_ignored_is_not_judged():
    body = {"messages": [HELLO], "max_tokens": -1, "temperature": "0.7"}

    assert decode_request(json.dumps(body).encode()).messages[0].text == "Hello"


def test_only_a_retryable_error_invites_a_retry():
    for retryable in (True, False):
        answer = error_response(BackstayError(Code.PROVIDER_UNAVAILABLE, "", retryable=retryable))
        assert (answer.status_code, answer.headers["x-should-retry"]) == (
            502,
            json.dumps(retryable),
        )
