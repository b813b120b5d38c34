"""The blocking client's event streams and results, on a `grpc_testing` channel."""

import grpc
import pytest
from pydantic import BaseModel

from backstay.agent.v1 import runs_pb2
from backstay.client import Client
from backstay.errors import BackstayError, Code
from backstay.statuses import to_message
from tests.client.messages import (
    NOT_ENDED,
    PATIENCE,
    RUN_ID,
    TOKEN,
    UNAVAILABLE,
    batch,
    completed,
    delta,
    from_the_future,
    output,
    sequences,
)
from tests.client.wire import in_thread


def read_one(wire, events, *messages):
    """Serves a new stream until the client has read an event, and gives that stream."""
    first = in_thread(next, events)
    stream = wire.watch()
    stream.send(batch(*messages))
    assert first.result(PATIENCE).sequence == messages[0].sequence
    return stream


def finish(wire, *messages):
    stream = wire.watch()
    stream.send(batch(*messages))
    stream.end()
    return stream


@pytest.mark.parametrize(
    "breakage",
    [
        UNAVAILABLE,
        grpc.StatusCode.DEADLINE_EXCEEDED,
        grpc.StatusCode.CANCELLED,
        grpc.StatusCode.INTERNAL,
        grpc.StatusCode.UNKNOWN,
        BackstayError(Code.RUNTIME_UNAVAILABLE, "Draining."),
    ],
)
def test_a_broken_stream_resumes_after_the_last_sequence(client, wire, breakage):
    events = client.run(RUN_ID).events(after=2)
    first = read_one(wire, events, delta(3), delta(7))
    first.end(breakage)

    rest = in_thread(list, events)
    second = wire.watch()
    second.end(breakage)
    third = finish(wire, delta(8), completed(9))

    assert sequences(rest.result(PATIENCE)) == [7, 8, 9]
    assert [first.after, second.after, third.after] == [2, 7, 7]
    assert wire.timeouts == [25] * 3
    assert [each["authorization"] for each in wire.metadata] == [f"Bearer {TOKEN}"] * 3


def test_an_unknown_kind_is_skipped_but_moves_the_cursor(client, wire):
    events = client.run(RUN_ID).events()
    read_one(wire, events, delta(1), from_the_future(2)).end(UNAVAILABLE)

    rest = in_thread(list, events)

    assert finish(wire, completed(3)).after == 2
    assert sequences(rest.result(PATIENCE)) == [3]


def test_an_event_that_is_sent_again_is_dropped(client, wire):
    events = in_thread(list, client.run(RUN_ID).events(after=1))
    finish(wire, delta(1), delta(2), delta(2), completed(3))

    assert sequences(events.result(PATIENCE)) == [2, 3]


def test_watching_from_the_last_event_gives_nothing(client, wire):
    events = in_thread(list, client.run(RUN_ID).events(after=9))
    finish(wire)

    assert events.result(PATIENCE) == []


def test_a_break_after_the_terminal_event_is_not_resumed(client, wire):
    events = client.run(RUN_ID).events()
    read_one(wire, events, completed(1)).end(UNAVAILABLE)

    assert in_thread(list, events).result(PATIENCE) == []


@pytest.mark.parametrize("code", [Code.FORBIDDEN, Code.NOT_FOUND, Code.INTERNAL])
def test_a_refusal_ends_the_iteration(client, wire, code):
    events = client.run(RUN_ID).events()
    read_one(wire, events, delta(1)).end(BackstayError(code, "No."))

    assert in_thread(list, events).exception(PATIENCE).code == code


def test_giving_up_names_the_cursor(wire):
    events = Client(wire, TOKEN, retry_for=0).run(RUN_ID).events()
    read_one(wire, events, delta(4)).end(UNAVAILABLE)

    rest = in_thread(list, events)
    wire.watch().end(UNAVAILABLE)

    error = rest.exception(PATIENCE)
    assert (error.code, error.retryable) == (Code.RUNTIME_UNAVAILABLE, True)
    assert "events(after=4)" in error.message


def test_leaving_the_loop_cancels_the_stream_and_nothing_else(client, wire):
    def leave_early():
        for event in client.run(RUN_ID).events():
            return event
        return None

    left = in_thread(leave_early)
    stream = wire.watch()
    stream.send(batch(delta(1), delta(2)))

    assert left.result(PATIENCE).sequence == 1
    in_thread(stream.wait_until_cancelled).result(PATIENCE)
    assert len(wire.timeouts) == 1


def test_the_result_of_an_ended_run_takes_one_call(client, wire):
    result = in_thread(client.run(RUN_ID).result)
    request = wire.answer("GetRunResult", output(b'{"count": 12345678901234567890123}'))

    assert request.run_id == RUN_ID
    assert result.result(PATIENCE) == {"count": 12345678901234567890123}


def test_result_waits_for_the_ending_alone_and_gives_a_model(client, wire):
    class Answer(BaseModel):
        text: str

    run = client.run(RUN_ID)

    result = in_thread(run.result, Answer)
    wire.answer("GetRunResult", NOT_ENDED)
    assert finish(wire, completed(6)).ending_only
    wire.answer("GetRunResult", output(b'{"text": "Hello"}'))

    assert result.result(PATIENCE) == Answer(text="Hello")


@pytest.mark.parametrize("code", [Code.RUN_CANCELLED, Code.RUN_CONFLICT, Code.RUNTIME_UNAVAILABLE])
def test_result_raises_the_error_of_the_run_and_does_not_act_on_it(client, wire, code):
    error = BackstayError(code, "It ended so.", retryable=True, request_id="request-9")
    ending = runs_pb2.GetRunResultResponse(error=to_message(error, error.request_id))
    result = in_thread(client.run(RUN_ID).result)
    wire.answer("GetRunResult", ending)

    assert vars(result.exception(PATIENCE)) == vars(error)


def test_the_result_of_a_missing_run_is_not_awaited(client, wire):
    result = in_thread(client.run(RUN_ID).result)
    wire.answer("GetRunResult", BackstayError(Code.NOT_FOUND, "No such run."))

    assert result.exception(PATIENCE).code == Code.NOT_FOUND
