import json

from backstay.shared.limits import MAX_DELEGATION_DEPTH
from tests.support.api import Run, answer
from tests.support.runs import call_tools
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually


def submitting(message, operation="chat", **others):
    return "errands__submit", {"operation": operation, "message": message, **others}


def run_named(api, run_id):
    return Run(api, answer(api.get(f"/api/agent/runs/{run_id}")))


def submit(api, model, *arguments, by="errands.hand-off", **others):
    (told,) = call_tools(api, model, submitting(*arguments, **others), operation=by)
    return run_named(api, json.loads(told)["run_id"])


def runs_of(site, api, operation):
    found = "SELECT id::text FROM session_store.runs WHERE (actor_id, operation_key) = ($1, $2)"
    return [run_named(api, run_id) for (run_id,) in site.sql(found, api.actor_id, operation)]


def bring_forward(site, job):
    site.sql(
        "UPDATE session_store.runs SET wake_at = now(), "
        "open_work = jsonb_set(open_work, '{starts_at}', to_jsonb(now())) WHERE id = $1",
        job.id,
    )


def test_a_tool_submits_once_and_reads_the_state(site, owner, model):
    job = submit(owner, model, model.script(says("Later.")).tag)

    assert job.result()["output"] == {"text": "Later."}
    assert len(runs_of(site, owner, "errands.chat")) == 1
    reading = "errands__state", {"run_id": job.id}
    (told,) = call_tools(owner, model, reading, operation="errands.hand-off")
    assert json.loads(told)["status"] == "completed"
    with site.admin.new_actor("member") as other:
        (told,) = call_tools(other, model, reading, operation="errands.hand-off")
    assert "There is no such run." in told


def test_a_key_holds_across_runs_and_a_refusal_says_why(owner, model):
    job = submit(owner, model, "One.", delay=600, key="k")
    assert submit(owner, model, "One.", delay=600, key="k").id == job.id

    wanted = (
        submitting("Two.", key="k"),
        submitting("", "probe.chat"),
        submitting(""),
        submitting("A", delay=-1),
    )
    told = call_tools(owner, model, *wanted, operation="errands.hand-off")
    causes = "a different request", "has no operation probe.chat", "does not fit", "delay is from 0"
    assert [cause in each for cause, each in zip(causes, told, strict=True)] == [True] * 4

    following = owner.start(model.script(says("Next.")).tag, sessionId=job.session_id)
    assert job.cancel()["status"] == "cancelled"
    assert following.result()["status"] == "completed"


def test_a_job_has_the_authority_of_when_it_starts(site, owner, model):
    script = model.script(says("Never."))
    job = submit(owner, model, script.tag, delay=600)
    assert job.state()["status"] == "accepted"

    site.admin.set_roles(owner, "narrow")
    bring_forward(site, job)

    assert (job.result()["error"]["code"], script.requests) == ("FORBIDDEN", [])


def test_a_job_keeps_its_submitters_tool_limit_and_classification(owner, model):
    script = model.script(calls(("errands__state", {"run_id": ""})), says("Done."))
    job = submit(owner, model, script.tag, by="errands.guarded")

    assert [each["errorCode"] for each in job.events() if "errorCode" in each] == ["TOOL_DENIED"]
    assert "tools" not in script.requests[0]
    usual = submit(owner, model, model.script(says("Done.")).tag)
    usual.result()
    assert [each.state()["deployment"] for each in (job, usual)] == ["scripted", "relayed"]


def test_a_job_is_paid_from_its_submitters_budget(site, owner, model):
    script = model.script(says("Never."))
    wanted = submitting(script.tag), submitting(script.tag, key="another")

    told = call_tools(owner, model, *wanted, operation="errands.frugal")

    assert sorted("none left for a job" in each for each in told) == [False, True]
    (job,) = runs_of(site, owner, "errands.chat")
    assert (job.result()["error"]["code"], script.requests) == ("BUDGET_EXCEEDED", [])


def test_a_job_that_submits_itself_stops_at_the_depth_limit(site, owner, model):
    owner.start(model.script(*[says("Again.")] * 20).tag, "errands.again")

    def statuses():
        return sorted(each.state()["status"] for each in runs_of(site, owner, "errands.again"))

    eventually(lambda: statuses() == ["completed"] * MAX_DELEGATION_DEPTH + ["failed"])


def test_a_node_submits_for_later(owner):
    run = owner.start("Soon.", "chores.send-off")

    job = run_named(owner, run.result()["output"]["text"])

    assert (job.result()["output"], job.created["parentRunId"]) == ({"text": "Soon."}, run.id)


def test_a_node_waits_for_the_output(owner):
    runs = [owner.start(f"Note {number}.", "chores.await-note") for number in range(10)]

    assert [run.result()["output"]["text"] for run in runs] == [f"Note {n}." for n in range(10)]


def test_a_retry_does_not_take_another_items_job_for_its_own(owner):
    run = owner.start("Hello.", "chores.send-each")
    for items in (["a"], ["b"]):
        assert owner.post(f"{run.path}/signals/list", json={"value": items}).is_success

    assert run.result()["error"]["code"] == "RUN_CONFLICT"


def test_a_job_outlives_the_run_that_waits_for_it(site, owner):
    run = owner.start("Still here.", "chores.await-listen")
    run.wait_for("node.waiting")
    (job,) = runs_of(site, owner, "chores.listen")
    ((work,),) = site.sql("SELECT open_work FROM session_store.runs WHERE id = $1", job.id)
    shares = {measure: purse[0] for measure, purse in json.loads(work)["purses"].items()}
    assert shares == {"tool_calls": 10, "tokens": 7, "children": MAX_DELEGATION_DEPTH}
    assert 0 < json.loads(work)["most_seconds"] < 300

    run.cancel()
    assert owner.delete(f"/api/agent/sessions/{run.session_id}").is_success
    job.wait_for("node.waiting")
    assert owner.post(f"{job.path}/signals/go", json={"value": {}}).is_success

    assert job.result()["output"] == {"text": "Still here."}


def test_a_cancelled_job_fails_the_node_that_waits(site, owner):
    run = owner.start("Hello.", "chores.await-listen")
    run.wait_for("node.waiting")

    runs_of(site, owner, "chores.listen")[0].cancel()

    assert run.result()["error"]["code"] == "RUN_CANCELLED"


def test_a_delayed_job_survives_the_loss_of_every_store(site, owner, model):
    job = submit(owner, model, model.script(says("Later.")).tag, delay=600)

    for replica in (0, 1):
        site.restart("session-store", replica)
    bring_forward(site, job)

    eventually(lambda: owner.get(job.path).json().get("status") == "completed", seconds=60)
