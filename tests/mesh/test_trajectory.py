"""A run's redacted steps, over REST and as spans."""

import json

import grpc
import pytest

from tests.operations.tools import backstay
from tests.support.api import answer, refusal
from tests.support.collector import Collector
from tests.support.runs import held_run
from tests.support.scripted_model import calls, fails, says
from tests.support.work_items import decide

MARKER = "private-marker"


@pytest.fixture(scope="module")
def run(mesh, model):
    """Its session's second, with a failed attempt, three calls at once and a rejection."""
    wanted = [("probe__refund", {"key": MARKER}), ("probe__echo", {"text": MARKER}), (MARKER, {})]
    script = model.script(fails(500, MARKER), calls({"reasoning": MARKER}, *wanted), says(MARKER))
    with mesh.admin.new_actor("member") as member:
        session_id = member.start(model.script(says("Hi.")).tag).session_id
        run = member.start(f"{script.tag} {MARKER}", "probe.persistent", sessionId=session_id)
        answer(decide(mesh.admin, run.wait_for("approval.required"), "rejected", reason=MARKER))
        run.events()
        yield run


def steps_of(run, **query):
    steps, page = [], {"nextCursor": ""}
    while "nextCursor" in page:
        asked = {"cursor": page["nextCursor"], **query}
        page = answer(run.api.get(f"{run.path}/trajectory", params=asked))
        steps += page["steps"]
    return steps


def brief(steps):
    names = ("kind", "engine", "deployment", "toolKey", "outcome", "errorCode")
    return [" ".join(filter(None, map(step.get, names))) for step in steps]


def test_it_shows_what_happened_and_nothing_that_was_said(run):
    steps = steps_of(run)

    assert brief(steps) == [
        "run-started direct",
        "model-attempt scripted PROVIDER_UNAVAILABLE",
        "model-attempt scripted",
        "tool-call probe.refund APPROVAL_REJECTED",
        "tool-call probe.echo",
        "tool-call TOOL_DENIED",
        "approval rejected",
        "model-attempt scripted",
        "run-completed",
    ]
    assert steps[0]["inputModalities"] == ["text"]
    assert steps[2]["usage"] == {
        "source": "provider-reported",
        "inputTokens": 10,
        "outputTokens": 5,
    }
    assert steps[1]["startedAt"] < steps[1]["endedAt"] < steps[2]["startedAt"]
    assert steps[6]["endedAt"] < steps[3]["endedAt"]
    assert MARKER not in json.dumps(steps)


@pytest.mark.parametrize("limit", [1, 4, 9])
def test_pages_give_the_same_steps_with_their_ends(run, limit):
    assert steps_of(run, limit=limit) == steps_of(run)


@pytest.mark.parametrize("query", [{"cursor": "x"}, {"cursor": "9" * 30}, {"limit": 101}])
def test_bad_input(run, query):
    assert refusal(run.api.get(f"{run.path}/trajectory", params=query)) == (400, "INVALID_INPUT")


def test_a_run_that_waits_goes_on_is_cancelled_or_fails(member, model):
    going = held_run(member, model)
    queued = member.start(model.script(fails(400, MARKER)).tag, sessionId=going.session_id)
    assert steps_of(queued) == []
    assert "endedAt" not in steps_of(going)[-1]

    going.cancel(reason=MARKER)
    queued.events()

    steps = steps_of(going)
    assert brief(steps[1:]) == ["model-attempt scripted", "run-cancelled"]
    assert steps[1]["usage"] == {"source": "unknown"}
    assert brief(steps_of(queued))[-1] == "run-failed PROVIDER_REJECTED"
    assert MARKER not in json.dumps(steps + steps_of(queued))


@pytest.mark.parametrize(
    ("role", "tenant", "status"),
    [("admin", "default", 200), ("member", "default", 404), ("admin", "other", 404)],
)
def test_who_else_may_read_it_and_that_it_is_recorded(mesh, run, role, tenant, status):
    with mesh.admin.new_actor(role, tenant=tenant) as reader:
        assert reader.get(f"{run.path}/trajectory").status_code == status

    query = {"actorId": reader.actor_id, "runId": run.id, "action": "trajectory.read"}
    found = answer(mesh.admin.get("/api/admin/audit", params=query))["records"]
    assert len(found) == (status == 200)


def test_the_command_sends_it_to_a_collector(mesh, run):
    command = ("trajectory", run.id, "--data-dir", mesh.data_dir, "--otlp")
    with Collector() as collector:
        status, said = backstay(*command, collector.endpoint)
    assert status == 0, said

    spans = [span for _, span in collector.spans]
    names = {span.span_id: span.name for span in spans}
    assert len(names) == len(steps_of(run)) + 1
    assert {span.trace_id.hex() for span in spans} == {run.id.replace("-", "")}
    parents = {span.name: names.get(span.parent_span_id) for span in spans}
    assert parents["run probe.persistent"] is None
    assert parents["tool-call probe.refund"] == "run probe.persistent"
    assert parents["approval"] == "tool-call probe.refund"
    failed, answered, _ = (span for span in spans if span.name == "model-attempt scripted")
    assert failed.status.message == "PROVIDER_UNAVAILABLE"
    assert failed.start_time_unix_nano < failed.end_time_unix_nano < spans[0].end_time_unix_nano
    facts = {each.key: each.value for each in answered.attributes}
    assert facts["gen_ai.usage.input_tokens"].int_value == 10
    assert MARKER not in str(spans)


def test_the_command_says_when_the_collector_refuses(mesh, run):
    class Refusing(Collector):
        def Export(self, request, context):  # noqa: N802
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "No.")

    with Refusing() as collector:
        status, said = backstay(
            "trajectory", run.id, "--data-dir", mesh.data_dir, "--otlp", collector.endpoint
        )

    assert (status, said.splitlines()[-1]) == (1, "The collector did not take the trace.")
