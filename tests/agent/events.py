"""Logs as the loop and the store write them."""

import json

from hypothesis import strategies as st

from agent_server.context.history import MOST_REACH, History
from agent_server.context.turn import Turn
from backstay.agent.v1.events_pb2 import Error, RunCancelled, RunFailed
from backstay.internal.store.v1 import log_pb2
from backstay.internal.store.v1.log_pb2 import Event


def started(message):
    return Event(run_started=log_pb2.RunStarted(message=message))


def responded(text="", call_ids=()):
    calls = [
        log_pb2.ToolCall(
            tool_call_id=each, provider_name="shop__find", provider_id=each, arguments_json=b"{}"
        )
        for each in call_ids
    ]
    return Event(model_responded=log_pb2.ModelResponded(text=text, tool_calls=calls))


def completed(call_id, text="", error_code=None):
    result = log_pb2.ToolResult(text=text, error_code=error_code)
    return Event(tool_completed=log_pb2.ToolCompleted(tool_call_id=call_id, result=result))


def reasoned(deployment, thought):
    kept = json.dumps({"fields": {"reasoning": thought}}).encode()
    return Event(reasoning_kept=log_pb2.ReasoningKept(deployment=deployment, reasoning_json=kept))


def turn_of(*events, first_sequence=1):
    turn = Turn("run", first_sequence)
    turn.apply(*events)
    return turn


def add_turn(history, text):
    """Turn number n has the sequences from 10n + 1 to 10n + 10."""
    turn = turn_of(started(text), responded("Ok."), first_sequence=history.through + 1)
    history.add(turn, history.through + 10)
    return turn.encode_ended()


def history_of(texts, reach=MOST_REACH):
    history = History(reach)
    return history, [add_turn(history, text) for text in texts]


def decoded(*fragments):
    return json.loads(b"[%b]" % b",".join(filter(None, fragments)))


@st.composite
def ended_runs(draw, name="run"):
    """A run's events, the terminal one last. Every call is closed, as the store sees to."""
    texts = st.text(max_size=8)
    events = [started(draw(texts))]
    for step, width in enumerate(draw(st.lists(st.integers(0, 3), max_size=3))):
        ids = [f"{name}.{step}.{number}" for number in range(width)]
        if ids and draw(st.booleans()):
            events.append(reasoned("main", "a private thought"))
        events.append(responded(draw(texts), ids))
        errors = st.sampled_from([None, "TOOL_FAILED"])
        events += [
            completed(each, draw(texts), draw(errors)) for each in draw(st.permutations(ids))
        ]
        if not ids:
            events.append(Event(answer_rejected=log_pb2.AnswerRejected(correction="Again.")))
    codes = ["RUN_TIMEOUT", "CONTEXT_OVERFLOW", "CONTENT_FILTERED", "PROVIDER_REJECTED"]
    endings = [
        [responded("An answer."), Event(run_completed=log_pb2.RunCompleted())],
        [Event(run_cancelled=RunCancelled())],
        *([Event(run_failed=RunFailed(error=Error(code=code)))] for code in codes),
    ]
    return events + draw(st.sampled_from(endings))
