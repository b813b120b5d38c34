"""One fault at a time, at a chosen moment. `tests/faults` does many, at random ones."""

import os
import signal
import threading
from pathlib import Path

import pytest

from tests.support.api import answer, next_of, refusal, text_of, types
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.support.work_items import decide, inbox, is_parked, work_item

CALLED = ["run.started", "usage.reported", "tool.requested"]
ANSWERED = ["output.delta", "usage.reported", "run.completed"]
ONCE = ["started", "finished"]


@pytest.fixture(scope="module")
def fragile(new_mesh):
    with new_mesh() as mesh:
        yield mesh


@pytest.fixture
def api(fragile):
    eventually(lambda: fragile.admin.get("/health/ready").status_code == 200)
    return fragile.admin


@pytest.fixture
def in_tool(api, model, new_probe):
    """Starts a run, and waits until it is inside a tool."""

    def start(tool):
        probe = new_probe()
        script = model.script(calls((f"probe__{tool}", probe.arguments)), says("Ok."))
        run = api.start(script.tag)
        run.probe, run.script = probe, script
        probe.wait_for("started")
        return run

    return start


def told(run):
    return run.script.requests[-1]["messages"][-1]["content"]


def test_a_lost_attempt_is_reset_and_made_again(fragile, api, model):
    script = model.script(says("Half ", threading.Event()), says("Whole."))
    run = api.start(script.tag)
    queued = api.start(model.script(says("Next.")).tag, sessionId=run.session_id)

    with run.stream() as stream:
        seen = [next(stream), next_of(stream, "output.delta")]
        fragile.restart("agent-server")
        seen += stream

    assert seen == run.events()
    assert types(seen) == [
        *("run.started", "output.delta", "run.resumed", "usage.reported", "output.reset"),
        *ANSWERED,
    ]
    assert seen[3]["usage"] == {"source": "unknown"}
    assert text_of(seen) == "Whole."
    assert script.requests[0] == script.requests[1]
    assert queued.result()["output"] == {"text": "Next."}


def test_a_command_outlives_the_agent_server_that_asked_for_it(fragile, in_tool):
    still_running, finished, query = in_tool("notify"), in_tool("notify"), in_tool("look")

    fragile.restart("agent-server")
    finished.probe.let_go()
    query.probe.wait_for("started", "stopped", "started")
    still_running.wait_for("run.resumed")
    still_running.probe.let_go()
    query.probe.let_go()

    for run in (still_running, finished, query):
        assert types(run.events()) == [*CALLED, "run.resumed", "tool.completed", *ANSWERED]
    for run in (still_running, finished):
        assert run.probe.notes() == ONCE
        assert told(run) == f"sent {run.probe.key}"


def test_what_a_lost_tool_host_leaves(fragile, api, in_tool, model):
    query, idempotent = in_tool("look"), in_tool("charge")
    happened, retried, failed, cancelled_later = (in_tool("notify") for _ in range(4))
    cancelled_before = in_tool("charge")
    cancelled_before.cancel()
    undecided = [happened, retried, failed, cancelled_later]

    fragile.restart("tool-host")
    for run in (query, idempotent, *undecided):
        run.probe.let_go()

    for run in (query, idempotent):
        assert types(run.events()) == [*CALLED, "tool.completed", *ANSWERED]
        assert run.probe.notes() == ["started", *ONCE]
    assert told(idempotent) == f"charged under {idempotent.events()[2]['toolCallId']}"

    for run in undecided:
        run.unknown = run.wait_for("tool.outcome-unknown")
        eventually(lambda run=run: is_parked(fragile, run))
        assert run.state()["status"] == "waiting"
        assert work_item(api, run.unknown)["arguments"] == run.probe.arguments
    with api.new_actor("member", "reviewer") as bystander:
        assert inbox(bystander) == []
        assert decide(bystander, happened.unknown, "retry").status_code == 404

    assert refusal(decide(api, happened.unknown, "happened")) == (400, "INVALID_INPUT")
    answer(decide(api, happened.unknown, "happened", result={"letter": 7}))
    assert decide(api, happened.unknown, "happened", result={"letter": 8}).status_code == 409
    assert types(happened.events()) == [
        *CALLED,
        "tool.outcome-unknown",
        "tool.completed",
        *ANSWERED,
    ]
    assert told(happened) == '{"letter":7}'

    answer(decide(api, retried.unknown, "retry"))
    assert retried.result()["status"] == "completed"
    assert retried.probe.notes() == ["started", *ONCE]

    answer(decide(api, failed.unknown, "fail"))
    assert failed.result()["error"]["code"] == "TOOL_OUTCOME_UNKNOWN"
    following = api.start(model.script(says("Next.")).tag, sessionId=failed.session_id)
    assert following.result()["status"] == "completed"

    # A side effect outlives its run, and so does the question of what became of it.
    cancelled_later.cancel()
    left = eventually(lambda: len(items := inbox(api)) == 2 and items)
    assert {item["runId"] for item in left} == {cancelled_before.id, cancelled_later.id}
    for item in left:
        assert refusal(decide(api, item, "retry")) == (409, "RUN_CONFLICT")
        answer(decide(api, item, "fail"))
    for run in (happened, failed, cancelled_later, cancelled_before):
        assert run.probe.notes() == ["started"]


def test_a_late_receipt_settles_an_unknown_outcome(fragile, api, in_tool):
    run = in_tool("notify")
    frozen = fragile.pid("tool-host")
    os.kill(frozen, signal.SIGSTOP)
    try:
        run.cancel()
        (item,) = eventually(lambda: inbox(api))
    finally:
        os.kill(frozen, signal.SIGCONT)

    run.probe.let_go()

    settled = eventually(lambda: "outcome" in (now := work_item(api, item)) and now)
    assert (settled["outcome"], settled.get("decidedBy")) == ("happened", None)


def test_a_stopping_tool_host_lets_its_commands_finish(fragile, in_tool):
    run, pid = in_tool("notify"), fragile.pid("tool-host")

    os.kill(pid, signal.SIGTERM)
    eventually(lambda: "waiting for commands" in fragile.log.read_text())
    run.probe.let_go()

    assert types(run.events()) == [*CALLED, "tool.completed", *ANSWERED]
    assert run.probe.notes() == ONCE
    assert fragile.pid("tool-host") != pid


@pytest.mark.parametrize("service", ["session-store", "postgres"])
def test_a_run_and_its_stream_carry_on_through_a_restart(fragile, api, model, service):
    restarted = threading.Event()
    run = api.start(model.script(says("Before, ", restarted, "after.")).tag)

    with run.stream() as stream:
        seen = [next(stream), next_of(stream, "output.delta")]
        fragile.restart(service)
        restarted.set()
        seen += stream

    assert types(seen) == ["run.started", *ANSWERED]
    assert text_of(seen) == "Before, after."
    assert seen == run.events()


def test_an_outage_longer_than_a_lease_refuses_callers_and_costs_no_run_its_worker(
    fragile, api, model, in_tool
):
    run, script = in_tool("notify"), model.script(says("Once."))
    postmaster = fragile.pid("postgres")
    os.kill(postmaster, signal.SIGSTOP)
    try:
        for backend in backends_of(postmaster):
            os.kill(backend, signal.SIGTERM)
        run.probe.let_go()
        refused = api.submit(script.tag, key="during-the-outage")
        assert refusal(refused) == (503, "RUNTIME_UNAVAILABLE")
        assert refused.json()["error"]["retryable"]
        assert refused.headers["retry-after"]
        assert api.get("/health/ready").status_code == 503
        assert api.get("/health/live").status_code == 200
        eventually(lambda: api.get(run.path).status_code == 503)
    finally:
        os.kill(postmaster, signal.SIGCONT)

    eventually(lambda: api.get(run.path).status_code == 200)
    assert types(run.events()) == [*CALLED, "tool.completed", *ANSWERED]
    assert api.start(script.tag, key="during-the-outage").result()["output"] == {"text": "Once."}


def backends_of(postmaster):
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
    return [
        int(pid) for pid in children if b"127.0.0.1" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


def test_a_waiting_run_survives_a_restart_of_everything(new_mesh, model, new_probe):
    probe, mesh = new_probe(held=False), new_mesh()
    script = model.script(calls(("probe__pay", probe.arguments)), says("Ok."))
    with mesh:
        run = mesh.admin.start(script.tag)
        required = run.wait_for("approval.required")

    with mesh:
        run.api = mesh.admin
        answer(decide(mesh.admin, required, "approved"))
        assert run.result()["status"] == "completed"
    assert probe.notes() == ONCE
