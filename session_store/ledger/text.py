"""Streamed text, which makes up most of all appends, and much of what is stored."""

from collections.abc import Iterable, Iterator

from backstay.agent.v1.events_pb2 import OutputDelta
from backstay.internal.store.v1.changes_pb2 import Append
from backstay.internal.store.v1.log_pb2 import Event
from session_store.ledger.records import Run


def only_goes_on(run: Run, request: Append) -> bool:
    """Whether it adds nothing but text, to steps that have shown some. No rule bears on that."""
    shown = run.open_work.shown
    return not request.park and all(
        event.HasField("output_delta") and event.output_delta.step_id in shown
        for event in request.events
    )


def said_once(run: Run, events: Iterable[Event]) -> Iterator[Event]:
    """An answer takes the place of a delta that holds all of it, and is shown to callers as that.

    A last part would outlive the parts that retention removes, and then pass for the whole.
    A node's answer keeps its delta, since no reader for callers looks inside it.
    """
    held: list[Event] = []  # A delta, and any usage after it.
    for event in events:
        kind = event.WhichOneof("kind")
        if held and kind == "usage_reported":
            held.append(event)
        elif held and not run.open_work.nodes and _repeats(event, held[0].output_delta):
            event.model_responded.is_delta = True
            yield from (event, *held[1:])
            held = []
        else:
            yield from held
            held = [event] if kind == "output_delta" else []
            if not held:
                yield event
    yield from held


def _repeats(event: Event, delta: OutputDelta) -> bool:
    answer = event.model_responded
    return bool(delta.text) and answer.step_id == delta.step_id and answer.text == delta.text
