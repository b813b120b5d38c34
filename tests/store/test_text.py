"""Streamed text: callers see the same, however it is stored."""

from copy import deepcopy

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from backstay.agent.v1 import events_pb2
from backstay.internal.store.v1.log_pb2 import Event, ModelResponded
from session_store.log import as_callers_see
from tests.store.test_ledger import Histories

steps = st.sampled_from(["one", "two"])
texts = st.text("aé🚢", max_size=3)


def delta(step_id, text):
    return Event(output_delta=events_pb2.OutputDelta(step_id=step_id, text=text))


def answer(step_id, text):
    return Event(model_responded=ModelResponded(step_id=step_id, text=text))


def usage(step_id):
    return Event(usage_reported=events_pb2.UsageReported(step_id=step_id))


def reset(step_id):
    return Event(output_reset=events_pb2.OutputReset(step_id=step_id))


def whole_step(step_id, earlier, text):
    return [delta(step_id, text), usage(step_id), answer(step_id, earlier + text)]


lone = st.one_of(
    st.builds(delta, steps, texts),
    st.builds(answer, steps, texts),
    st.builds(usage, steps),
    st.builds(reset, steps),
)
parts = st.lists(lone, max_size=3) | st.builds(whole_step, steps, texts, texts)
appends = st.lists(parts, max_size=3).map(lambda parts: [each for part in parts for each in part])


def started():
    history = Histories()
    history.open_session()
    return history, history.leases[0]


def kinds(history):
    return [event.WhichOneof("kind") for event in history.log]


def payloads(events):
    return [getattr(event, event.WhichOneof("kind")) for event in events]


@given(st.lists(appends, max_size=4))
def test_callers_and_history_get_what_was_appended(appends):
    history, lease = started()
    sent = [event for events in appends for event in events]
    for events in appends:
        history.append(lease, *events)

    stored = history.log[1:]
    assert payloads(as_callers_see(stored)) == payloads(as_callers_see(sent))
    assert [each.model_responded.text for each in stored if each.HasField("model_responded")] == [
        each.model_responded.text for each in sent if each.HasField("model_responded")
    ]


@given(st.lists(appends, max_size=6))
def test_a_run_that_is_only_advanced_has_changed_in_nothing_else(appends):
    history, lease = started()
    ledger = history.ledger
    for events in appends:
        ledger.changed_runs.clear()
        before = deepcopy(run := ledger.runs[lease.run_id])
        history.append(lease, *events)
        advanced = replace(before, version=before.version + 1, last_sequence=run.last_sequence)
        assert run.id in ledger.advanced_runs
        assert run.id in ledger.changed_runs or run == advanced


def test_further_text_does_not_rewrite_its_run():
    history, lease = started()
    history.append(lease, delta("one", "It has"))
    history.ledger.changed_runs.clear()
    history.append(lease, delta("one", " shipped."))
    assert not history.ledger.changed_runs


def test_text_that_commits_with_its_answer_is_stored_once():
    history, lease = started()
    history.append(lease, *whole_step("one", "", "It has shipped."))

    assert kinds(history) == ["run_started", "model_responded", "usage_reported"]
    assert as_callers_see(history.log)[1].output_delta.text == "It has shipped."


def test_the_last_part_of_a_text_keeps_its_own_event():
    history, lease = started()
    history.append(lease, delta("one", "It has"))
    history.append(lease, *whole_step("one", "It has", " shipped."))
    assert kinds(history).count("output_delta") == 2


def test_the_text_of_a_node_keeps_its_own_event():
    history, lease = started()
    node = Event(node_started=events_pb2.NodeStarted(node_id="draft", step_id="one"))
    history.append(lease, node, *whole_step("one", "", "It has shipped."))
    assert as_callers_see(history.log)[2].output_delta.text == "It has shipped."
