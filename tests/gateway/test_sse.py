import json

from hypothesis import given
from hypothesis import strategies as st

from backstay.agent.v1.events_pb2 import OutputDelta, RunEvent
from gateway.shapes import event_type
from gateway.sse import frame

LINE_BREAKS = st.sampled_from("\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")


@given(st.text(LINE_BREAKS | st.characters(codec="utf-8")), st.integers(0, 2**63))
def test_any_text_is_one_data_line_to_any_line_reader(text, sequence):
    delta = OutputDelta(step_id="s", text=text)

    written = frame(RunEvent(run_id="r", sequence=sequence, output_delta=delta))

    first, second, data, end = written.decode().splitlines()
    assert (first, second, end) == (f"id: {sequence}", "event: output.delta", "")
    assert json.loads(data.removeprefix("data: ")) == {
        "type": "output.delta",
        "runId": "r",
        "sequence": sequence,
        "stepId": "s",
        "text": text,
    }


def test_an_event_of_an_unknown_kind_is_left_out():
    assert frame(RunEvent(run_id="r", sequence=1)) == b""


def test_a_type_has_one_dot():
    assert event_type("tool_outcome_unknown") == "tool.outcome-unknown"


def test_no_events_own_field_hides_a_field_of_the_frame():
    kinds = RunEvent.DESCRIPTOR.oneofs_by_name["kind"].fields
    names = {field.name for kind in kinds for field in kind.message_type.fields}

    assert names.isdisjoint({"type", "run_id", "sequence"})
