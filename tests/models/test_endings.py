"""Finish reasons, errors inside a 200, sparse chunks and usage."""

import pytest

from backstay.agent.v1.events_pb2 import USAGE_SOURCE_PROVIDER_REPORTED, USAGE_SOURCE_UNKNOWN, Usage
from backstay.errors import Code
from tests.models.reading import CALL, STOP, read, read_as, text
from tests.support.scripted_model import DONE, chunk, event


@pytest.mark.parametrize(
    "error",
    [
        event({"error": {"message": "No."}}),
        event({"error": "No.", "choices": []}),
        event({"object": "error", "message": "No."}),
        event({"detail": "No."}),
        event([{"error": {"message": "No."}}]),
        event({"choices": [{"delta": {}, "error": {"code": 502}}]}),
        chunk(finish="error"),
        b'error: {"code": 500}\n\n',
        b'{"error": {"code": 500}}\n',
        b"event: error\ndata: {}\n\n",
        b"data: {}\nevent: error\n\n",
        b"event: error\n\n",
    ],
)
def test_an_error_inside_a_200_fails_the_attempt(error):
    outcome = read(text("Hi"), CALL, error, STOP)
    assert (outcome.code, outcome.shown) == (Code.PROVIDER_UNAVAILABLE, "Hi")


def test_an_error_after_the_reason_or_with_no_line_end_still_fails():
    assert read(CALL, chunk(finish="stop"), b"error: No.").code == Code.PROVIDER_UNAVAILABLE


def test_an_overflow_inside_a_200_is_an_overflow():
    error = b'error: {"message": "the request exceeds the available context size"}\n\n'
    assert read(error, DONE).code == Code.CONTEXT_OVERFLOW


def test_a_stream_cut_anywhere_before_a_marker_is_interrupted():
    stream = text("Hi") + CALL + chunk(finish="stop").rstrip()
    assert {read_as([stream[:cut]]).code for cut in range(len(stream))} == {Code.STREAM_INTERRUPTED}
    assert read(text("Hi"), chunk(finish="")).code == Code.STREAM_INTERRUPTED


@pytest.mark.parametrize(
    "ending", [DONE, chunk(finish="stop"), chunk(finish="eos") + b'data: {"usage": {"pro']
)
def test_one_marker_is_enough(ending):
    assert read(text("Hi"), ending).reply.text == "Hi"


@pytest.mark.parametrize("reason", ["stop", "tool_calls", "STOP", "TOOL_CALLS"])
def test_what_arrived_counts_for_more_than_the_reason(reason):
    assert read(CALL, chunk(finish=reason), DONE).calls == [("f", "x", b'{"a":1}')]
    reply = read(text("Hi"), chunk(finish=reason), DONE).reply
    assert (reply.text, reply.calls) == ("Hi", [])


def test_a_reason_on_every_chunk():
    assert read(*(chunk({"content": piece}, "stop") for piece in "abc")).reply.text == "abc"


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("length", Code.OUTPUT_TRUNCATED),
        ("LENGTH", Code.OUTPUT_TRUNCATED),
        ("content_filter", Code.CONTENT_FILTERED),
        ("sensitive", Code.CONTENT_FILTERED),
        ("network_error", Code.STREAM_INTERRUPTED),
        ("abort", Code.STREAM_INTERRUPTED),
    ],
)
def test_a_bad_reason_sticks_and_usage_is_still_read(reason, code):
    outcome = read(CALL, chunk(finish=reason), event({"usage": {"prompt_tokens": 7}}), STOP)
    assert (outcome.code, outcome.usage.input_tokens) == (code, 7)


@pytest.mark.parametrize(
    "said", [b"", text(""), text("\n", " "), text("<think>Hm"), chunk({"reasoning": "Hm"})]
)
def test_nothing_said_at_all(said):
    assert read(said, STOP).code == Code.OUTPUT_EMPTY


@pytest.mark.parametrize(
    "sparse",
    [
        None,
        {},
        {"choices": [], "prompt_filter_results": [{}]},
        {"choices": [], "message": "Success"},
        {"choices": None, "usage": None, "error": None},
        {"choices": [None, {}], "error": {}},
        {"choices": [{"delta": None, "finish_reason": None, "logprobs": float("-inf")}]},
        {"choices": [{"delta": {"content": None, "tool_calls": None, "reasoning": None}}]},
        {"choices": [{"delta": {"content": [], "tool_calls": [None, {"function": None}]}}]},
    ],
)
def test_null_and_empty_mean_absent(sparse):
    reply = read(text("a"), event(sparse), text("b"), STOP).reply
    assert (reply.text, reply.calls) == ("ab", [])


def test_content_as_a_list_of_parts():
    parts = [{"type": "text", "text": "a"}, {"type": "image_url"}, None, "b", {"text": "c"}]
    assert read(text(parts), STOP).reply.text == "abc"


def reported(**counts):
    return Usage(source=USAGE_SOURCE_PROVIDER_REPORTED, **counts)


UNKNOWN = Usage(source=USAGE_SOURCE_UNKNOWN)


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ([], UNKNOWN),
        ([{}, "many", {"prompt_tokens_details": 3}], UNKNOWN),
        ([{"prompt_tokens": 0}], reported(input_tokens=0)),
        (
            [{"prompt_tokens": 9, "completion_tokens": made} for made in (1, 2, 3, None)],
            reported(input_tokens=9, output_tokens=3),
        ),
        (
            [
                {
                    "prompt_tokens_details": {"cached_tokens": 4},
                    "completion_tokens_details": {"reasoning_tokens": 2**32 - 1},
                }
            ],
            reported(cached_tokens=4, reasoning_tokens=2**32 - 1),
        ),
        ([{"prompt_cache_hit_tokens": 4}], reported(cached_tokens=4)),
        *(
            ([{"prompt_tokens": 1}, {"prompt_tokens": absurd}], UNKNOWN)
            for absurd in (-1, 2**32, 10**30, 1.5, "7", True, [], float("nan"))
        ),
    ],
)
def test_usage(reports, expected):
    beside = [event({"choices": [], "usage": usage}) for usage in reports]
    inside = [event({"choices": [{"usage": usage}]}) for usage in reports]
    for events in (beside, inside):
        assert read(text("a"), chunk(finish="stop"), *events, DONE).reply.usage == expected
