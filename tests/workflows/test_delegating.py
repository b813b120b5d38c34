"""A child is a run of its own, and is bound by all that binds its parent."""

import json

import pytest

from backstay.client import ChildEnded, ChildStarted, Client
from tests.support.api import Run, answer, refusal
from tests.support.runs import conversation, tool_results
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.workflows.watching import (
    children,
    descend,
    failure,
    seen,
    send,
    steps,
    team,
    value,
    wait_until_idle,
)


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def test_a_child_is_a_run_of_its_own_and_gives_a_typed_result(owner, reviewer, model):
    run = team(owner, "typed", a=model.script(says('{"n": 41}')).tag)
    assert value(run) == 42

    (child,) = children(run)
    state = child.state()
    assert (state["parentRunId"], state["operationKey"]) == (run.id, "teams.counter")
    assert state["releaseDigest"] == run.state()["releaseDigest"]
    assert child.result()["output"] == {"n": 41}
    told = [(e["type"], e["childRunId"]) for e in run.events() if "childRunId" in e]
    assert told == [("child.started", child.id), ("child.ended", child.id)]
    trajectory = answer(owner.get(f"{run.path}/trajectory"))["steps"]
    (step,) = (each for each in trajectory if each["kind"] == "child")
    assert (step["childRunId"], step["stepId"], "endedAt" in step) == (child.id, "one", True)

    listed = answer(owner.get("/api/agent/sessions"))["sessions"]
    assert [each["sessionId"] for each in listed] == [run.state()["sessionId"]]
    assert refusal(owner.submit("Hi", sessionId=state["sessionId"])) == (404, "NOT_FOUND")
    for path in (f"{run.path}/children", f"{run.path}/usage", child.path):
        assert refusal(reviewer.get(path)) == (404, "NOT_FOUND")


def test_the_client_reads_a_tree(backend, owner, model):
    run = team(owner, "three_attempts", items=[model.script(says("Hi")).tag for _ in range(3)])
    assert value(run) == [{"value": True}] * 3
    with Client(backend.address("agent-server"), token=owner.token) as client:
        listed = list(client.list_run_children(run.id, page_size=2))
        usage = client.get_run_usage(run.id)
        each = [client.get_run_usage(child.run_id).total.input_tokens for child in listed]
        events = list(client.run(run.id).events())
    assert [child.parent_run_id for child in listed] == [run.id] * 3
    assert (usage.runs, usage.total.attempts, usage.total.input_tokens) == (7, 3, sum(each))
    assert [e.child_run_id for e in events if isinstance(e, ChildStarted)] == [
        child.run_id for child in listed
    ]
    assert [e.error_code for e in events if isinstance(e, ChildEnded)] == [None] * 3


@pytest.mark.parametrize(("name", "tools"), [("echo_only", ["probe__echo"]), ("no_tools", [])])
def test_the_tool_host_refuses_what_was_not_delegated(owner, model, new_probe, name, tools):
    letter = new_probe(held=False)
    script = model.script(calls(("probe__notify", {"key": letter.key})), says("Hi"))
    run = team(owner, name, a=script.tag)
    assert value(run) == "Hi"
    assert offered(script.requests[0]) == tools
    last = descend(run)[-1]
    assert last.wait_for("tool.completed")["errorCode"] == "TOOL_DENIED"
    assert letter.notes() == []


def test_delegating_gives_no_authority(backend, model):
    with backend.admin.new_actor("lead") as lead:
        assert failure(run := team(lead, "hand_over", a="Hi")) == "TOOL_DENIED"
        assert children(run) == []


def test_a_child_stops_when_its_parent_may_no_longer_run(backend, model, new_probe):
    letter = new_probe()
    script = model.script(calls(("probe__notify", {"key": letter.key})), says("Hi"))
    with backend.admin.new_actor("lead", "hand") as lead:
        run = team(lead, "hand_over", a=script.tag)
        letter.wait_for("started")
        backend.admin.set_roles(lead, "hand")
        letter.let_go()
        assert (failure(run), failure(*children(run))) == ("CHILD_FAILED", "FORBIDDEN")
    assert len(script.requests) == 1


def test_the_data_policy_and_sensitivity_reach_a_grandchild(owner, model):
    script = model.script(says("Hi"))
    run = team(owner, "careful", a=f"{script.tag} ann@example.com")
    assert value(run) == "Hi"
    assert "ann@example.com" not in json.dumps(script.requests)
    last = descend(run)[-1]
    value(usual := team(owner, "over_plain", a=model.script(says("Hi")).tag))
    served = [each.state()["deployment"] for each in (last, *children(usual))]
    assert served == ["scripted", "relayed"]
    (context,) = answer(owner.get(f"{last.path}/contexts"))["contexts"]
    assert answer(owner.get(f"{last.path}/contexts/{context['contextId']}/messages"))["exact"]


def test_delegation_has_a_depth(owner):
    assert failure(run := team(owner, "endless")) == "BUDGET_EXCEEDED"
    assert len(descend(run)) == 8


def waiting_line(run, depth):
    line = [run]
    for _ in range(depth):
        started = line[-1].wait_for("child.started")
        line.append(Run(run.api, answer(run.api.get(f"/api/agent/runs/{started['childRunId']}"))))
    for each in line:
        wait_until_idle(each)
    return line


def test_a_result_wakes_each_run_above_it(owner):
    line = waiting_line(team(owner, "far_over_idle"), 2)
    answer(send(line[-1], "go", "done"))
    assert value(line[0]) == "done"


def test_a_cancel_has_reached_every_descendant_when_it_returns(owner):
    line = waiting_line(team(owner, "far_over_idle"), 2)
    line[0].cancel()
    assert [each.state()["status"] for each in line] == ["cancelled"] * 3
    assert [steps(each) for each in line] == [{"one": "cancelled"}] * 3


def test_a_cancelled_child_fails_its_node(owner):
    run, child = waiting_line(team(owner, "over_idle"), 1)
    child.cancel()
    assert (failure(run), steps(run)) == ("RUN_CANCELLED", {"one": "RUN_CANCELLED"})


def test_a_child_ends_with_the_step_that_started_it(owner):
    run = team(owner, "abandon")
    assert run.wait_for("child.ended")["errorCode"] == "RUN_CANCELLED"
    answer(send(run, "after"))
    assert steps(run)["part.one"] == "cancelled"


def test_deadlines_flow_down(owner, model, new_probe):
    stuck = new_probe()
    script = model.script(calls(("probe__notify", {"key": stuck.key})))
    hurried, impatient = team(owner, "hurried"), team(owner, "impatient")
    brief = team(owner, "brief", a=script.tag)
    assert failure(hurried) == "RUN_TIMEOUT"
    assert {each.state()["status"] for each in descend(hurried)} == {"cancelled"}
    assert value(impatient) is False
    assert failure(brief) == "CHILD_FAILED"
    assert [failure(*children(each)) for each in (impatient, brief)] == ["RUN_TIMEOUT"] * 2
    stuck.let_go()


def test_a_failed_child_is_tried_again_only_if_no_command_ran(owner, new_probe):
    query, letter = new_probe(), new_probe()
    safe, unsafe = team(owner, "retry", key=query.key), team(owner, "retry_letter", key=letter.key)
    assert value(safe) == "at last"
    assert [each.state()["status"] for each in children(safe)] == ["failed", "completed"]
    assert (failure(unsafe), len(children(unsafe))) == ("CHILD_FAILED", 1)
    assert not unsafe.result()["error"]["retryable"]
    assert letter.notes() == ["started"]


JOBS = "SELECT FROM session_store.runs WHERE (actor_id, operation_key) = ($1, 'bench.later')"


def test_nor_if_it_has_submitted_a_job(backend, owner):
    assert failure(team(owner, "retry_submitter", a="Hi")) == "CHILD_FAILED"
    assert len(backend.sql(JOBS, owner.actor_id)) == 1


def test_nor_is_a_body_whose_cancelled_child_had_submitted_one(backend, owner, new_probe):
    run = team(owner, "retry_around_submitter", key=new_probe().key)
    eventually(lambda: backend.sql(JOBS, owner.actor_id))
    send(run, "go")
    eventually(lambda: run.state()["status"] == "failed" or len(children(run)) > 1)
    assert (len(children(run)), len(backend.sql(JOBS, owner.actor_id))) == (1, 1)
    assert failure(run) == "TOOL_FAILED"


def test_children_take_turns_within_the_parallelism(owner):
    run = team(owner, "two_at_once", items=[1, 2, 3, 4])
    seen(run, "child.started", 4)
    every = children(run)
    for ended, child in enumerate(every):
        wait_until_idle(child)
        assert sum("blockedBy" in each.state() for each in every) == max(0, 2 - ended)
        answer(send(child, "go"))
        value(child)
    assert value(run) == [{"value": True}] * 4


@pytest.mark.parametrize(
    ("name", "served"), [("three_attempts", 3), ("shares", 3), ("two_children", 2)]
)
def test_parallel_descendants_use_the_whole_budget_and_no_more(owner, model, name, served):
    script = model.script(*[says("Hi")] * 6)
    run = team(owner, name, items=[script.tag] * 6)
    assert sum(each["value"] for each in value(run)) == served == len(script.requests)
    assert [*steps(run).values()].count("BUDGET_EXCEEDED") == 6 - served


def test_a_request_goes_only_if_all_that_it_may_use_is_free(owner, model):
    counted, unknown = (
        model.script(says("Hi", **fields), says("Hi")) for fields in ({}, {"usage": None})
    )
    assert value(team(owner, "few_tokens", a=counted.tag)) is None
    run = team(owner, "few_tokens", a=unknown.tag)
    assert (failure(run), len(unknown.requests)) == ("BUDGET_EXCEEDED", 1)
    total = answer(owner.get(f"{run.path}/usage"))["total"]
    assert (total["unknownAttempts"], "inputTokens" in total) == (1, False)


def test_any_operation_may_have_a_budget(owner, model):
    echo = calls(("probe__echo", {"text": "Hi"}))
    script = model.script(echo, echo)
    assert failure(owner.start(script.tag, "teams.one_call")) == "BUDGET_EXCEEDED"
    assert len(script.requests) == 2
    assert failure(owner.start("Hi", "teams.cheap")) == "BUDGET_EXCEEDED"
    assert failure(owner.start("Hi", "teams.unpriced")) == "BUDGET_UNMEASURABLE"


def forget(backend, note):
    source = {"kind": "bench.note", "sourceId": note}
    answer(backend.admin.post("/api/admin/sources/forget", json=source), 202)


def test_forgetting_follows_a_result_up(backend, owner):
    run = team(owner, "reads_below", note=(note := f"below-{owner.actor_id}"))
    seen(run, "node.waiting", 2)
    forget(backend, note)
    answer(send(run, "go"))
    assert failure(run) == "SOURCE_WITHDRAWN"


def test_forgetting_follows_an_input_down(backend, owner):
    note = f"above-{owner.actor_id}"
    _, child = waiting_line(team(owner, "reads_above", note=note), 1)
    forget(backend, note)
    erased = "SELECT bool_and(erased) FROM session_store.uses WHERE run_id = $1"
    eventually(lambda: backend.sql(erased, child.id)[0][0])
    answer(send(child, "go"))
    assert failure(child) == "SOURCE_WITHDRAWN"


def test_a_childs_model_is_not_shown_a_withdrawn_input_again(backend, owner, model, new_probe):
    letter, note = new_probe(), f"brief-{owner.actor_id}"
    script = model.script(calls(("probe__notify", {"key": letter.key})), says("Hi"))
    run = team(owner, "briefs", a=f"{script.tag} ", note=note)
    letter.wait_for("started")
    (child,) = children(run)
    forget(backend, note)
    letter.let_go()
    assert (failure(child), len(script.requests)) == ("SOURCE_WITHDRAWN", 1)


def test_deleting_a_session_erases_its_descendants(backend, owner):
    line = waiting_line(team(owner, "far_over_idle"), 2)
    assert answer(owner.delete(f"/api/agent/sessions/{line[0].state()['sessionId']}"))["erased"]
    assert [refusal(owner.get(each.path)) for each in line] == [(404, "NOT_FOUND")] * 3
    left = "SELECT FROM session_store.events WHERE session_id = ANY($1)"
    assert backend.sql(left, [each.id for each in line[1:]]) == []


def test_archiving_a_session_withdraws_its_descendants_too(backend, owner, model):
    value(run := team(owner, "two_deep", a=model.script(says("Hi")).tag))
    answer(owner.post(f"/api/agent/sessions/{run.state()['sessionId']}/archive"))
    last, found = descend(run)[-1], "SELECT FROM session_store.invalidations WHERE source_id = $1"
    eventually(lambda: len(backend.sql(found, last.id)))
    assert last.result()["output"] == {"text": "Hi"}
    assert len(answer(owner.get("/api/agent/sessions?archived=true"))["sessions"]) == 1


def test_a_model_calls_subagents_like_tools(owner, model):
    task = model.script(says("Found it."))
    asked = calls(
        ("teams__helper", {"message": task.tag}), ("teams__idle", {}), ("teams__helper", {"x": 1})
    )
    script = model.script(asked, says("Done."))
    run = owner.start(script.tag, "teams.chief")
    seen(run, "tool.completed", 2)
    wait_until_idle(run)
    (idle,) = (each for each in children(run) if each.state()["operationKey"] == "teams.idle")
    answer(send(idle, "go", 7))

    assert (steps(run), run.result()["output"]) == ({}, {"text": "Done."})
    assert offered(script.requests[0]) == ["teams__helper", "teams__idle"]
    found, sent, unfit = tool_results(script.requests[1])
    assert (json.loads(found), json.loads(sent)) == ({"text": "Found it."}, {"value": 7})
    assert "does not fit" in unfit
    assert len(children(run)) == 2


def test_a_supervisors_workers_may_be_operations(owner, model):
    script = model.script(says("Found it."), says('{"worker": null, "request": ""}'), says("Done."))
    script.replies.appendleft(says(json.dumps({"worker": "clerk", "request": script.tag})))
    run = owner.start(script.tag, "teams.supervisor")
    assert run.result()["output"] == {"text": "Done."}
    assert "Found it." in conversation(script.requests[-1])[-1][1]
    assert [each.state()["operationKey"] for each in children(run)] == ["teams.helper"]
