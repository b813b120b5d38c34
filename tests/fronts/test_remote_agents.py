"""A real A2A server behind us."""

import json
import signal

import pytest

from tests.fronts.remote_agent import KEY
from tests.project.conftest import CONFIG, Folder
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

SECRET = "sk-" + "a1B2c3D4" * 5


def has_task(site, run):
    kinds = site.sql("SELECT kind FROM session_store.events WHERE run_id = $1", run.id)
    return ("remote_accepted",) in kinds


def test_a_model_delegates_under_the_data_policy_and_on_the_record(site, user, model, remote):
    job = remote.job("work")
    task = {"message": f"{job.text} for ann@example.com with {KEY}"}
    script = model.script(calls(("remote__helper", task)), says("It is done."))
    run = user.start(script.tag, "desk.lead")

    assert run.result()["output"] == {"text": "It is done."}
    assert script.requests[0]["tools"][1]["function"]["description"] == "Helps from afar."
    assert json.loads(script.requests[1]["messages"][-1]["content"]) == {"text": "Done."}
    assert job.received == [f"{job.text} for [REDACTED:email] with [REDACTED:held-secret]"]
    assert job.keys == [f"Bearer {KEY}"]
    query = {"actorId": user.actor_id, "action": "agent.request"}
    (record,) = answer(site.admin.get("/api/admin/audit", params=query))["records"]
    assert (record["target"], record["redactions"]) == ("remote.helper", 2)


def test_a_cancel_flows_down_from_the_parent(site, user, model, remote):
    job = remote.job("hold")
    run = user.start(
        model.script(calls(("remote__helper", {"message": job.text}))).tag, "desk.lead"
    )
    eventually(lambda: job.received)
    run.cancel()

    assert job.cancelled.wait(20)


def test_an_agent_may_answer_without_a_task(user, remote):
    result = user.start(remote.job("reply").text, "remote.helper").result()

    assert result["output"] == {"text": "At once."}


def test_what_may_not_leave_is_not_sent(site, user, remote):
    job = remote.job("work")
    result = user.start(f"{job.text} {SECRET}", "remote.strict").result()
    with site.admin.new_actor("talker") as other:
        assert refusal(other.submit(job.text, "remote.helper")) == (403, "FORBIDDEN")

    assert (result["error"]["code"], job.received) == ("EGRESS_REFUSED", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("what", "operation", "code", "is_cancelled"),
    [
        ("fail", "remote.helper", "REMOTE_AGENT_FAILED", False),
        ("ask", "remote.helper", "REMOTE_AGENT_FAILED", True),
        ("flood", "remote.helper", "OUTPUT_TOO_LARGE", False),
        ("work", "remote.lost", "REMOTE_AGENT_FAILED", False),
        ("hold", "remote.hasty", "RUN_TIMEOUT", True),
    ],
)
def test_a_task_without_an_answer_fails_its_run(user, remote, what, operation, code, is_cancelled):
    job = remote.job(what)
    error = user.start(job.text, operation).result()["error"]

    assert (error["code"], error["retryable"]) == (code, False)
    assert "private" not in error["message"]
    assert job.cancelled.wait(20 * is_cancelled) == is_cancelled


@pytest.mark.slow
def test_a_workflow_does_not_retry_what_was_sent(user, remote):
    job = remote.job("fail")

    assert user.start(job.text, "desk.insist").result()["error"]["code"] == "CHILD_FAILED"
    assert len(job.received) == 1


@pytest.mark.slow
def test_a_cancel_reaches_a_task_whose_id_comes_late(user, remote):
    job = remote.job("dawdle")
    run = user.start(job.text, "remote.helper")
    eventually(lambda: job.received)
    run.cancel()
    job.go.set()

    assert job.cancelled.wait(20)


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_successor_follows_a_known_task_and_never_sends_again(site, user, remote, how):
    known, unknown = remote.job("hold"), remote.job("dawdle")
    followed, lost = (user.start(job.text, "remote.helper") for job in (known, unknown))
    eventually(lambda: unknown.received and has_task(site, followed))
    site.restart("agent-server", how=how)
    followed.wait_for("run.resumed")
    known.go.set()

    assert followed.result()["output"] == {"text": "Done."}
    assert lost.result()["error"]["code"] == "TOOL_OUTCOME_UNKNOWN"
    assert [len(job.received) for job in (known, unknown)] == [1, 1]
    assert not known.cancelled.is_set()


@pytest.mark.parametrize(
    ("declared", "told"),
    [
        ("{description: Helps.}", "has no `url`"),
        ("{url: 'https://agents.example.com/a2a'}", "Add it to `allowed_hosts`"),
        ("{url: 'http://localhost:1', api_key: abc}", "not exactly one variable"),
        ("{url: 'http://localhost:1', api_key: '${UNSET}'}", "UNSET is not set"),
        ("{url: 'http://localhost:1', relay: true, classification: sensitive}", "is a relay"),
    ],
)
def test_check_names_a_bad_declaration(tmp_path, declared, told):
    project = Folder(tmp_path).config(f"{CONFIG}remote_agents:\n  far: {declared}\n")

    assert project.problem().startswith("backstay.yaml:10: ")
    assert told in project.problem()
