"""Creating a run, and reading its state and result."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from tests.support.api import answer, refusal
from tests.support.runs import answered, held_run, outline
from tests.support.scripted_model import calls, says


def runs_of(mesh, api):
    return mesh.sql("SELECT id::text FROM session_store.runs WHERE actor_id = $1", api.actor_id)


def test_a_run_calls_a_tool_and_streams_its_answer(member, model):
    script = model.script(calls(("probe__echo", {"text": "blue"}, "theirs")), says("It is blue."))

    run = member.start(script.tag)

    events = run.events()
    call = {"toolCallId": f"{run.id}.1.1", "toolKey": "probe.echo"}
    usage = {"source": "provider-reported", "inputTokens": 10, "outputTokens": 5}
    expected = [
        {"type": "run.started"},
        {"type": "usage.reported", "stepId": "step-1", "usage": usage},
        {"type": "tool.requested", **call},
        {"type": "tool.completed", **call},
        {"type": "output.delta", "stepId": "step-2", "text": "It is blue."},
        {"type": "usage.reported", "stepId": "step-2", "usage": usage},
        {"type": "run.completed"},
    ]
    assert events == [
        {**fields, "runId": run.id, "sequence": event["sequence"]}
        for fields, event in zip(expected, events, strict=True)
    ]
    assert run.result() == {
        "runId": run.id,
        "status": "completed",
        "output": {"text": "It is blue."},
    }
    function = {"name": "probe__echo", "arguments": '{"text": "blue"}'}
    assert script.requests[1]["messages"] == [
        {"role": "system", "content": "Answer briefly."},
        {"role": "user", "content": script.tag},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "theirs", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "theirs", "content": "blue"},
    ]
    assert script.headers[0]["authorization"] == "Bearer the-provider-key"


def test_state_and_result_before_and_after_the_end(member, model):
    run = held_run(member, model)

    facts = {
        "runId": run.id,
        "sessionId": run.session_id,
        "operationKey": "probe.chat",
        "actorId": member.actor_id,
        "createdAt": run.created["createdAt"],
        "releaseDigest": run.created["releaseDigest"],
    }
    assert run.created == {**facts, "status": "accepted", "eventsUrl": f"{run.path}/events"}
    facts |= {"deployment": "scripted", "engine": "direct"}
    assert run.state() == {**facts, "status": "running"}
    too_early = member.get(f"{run.path}/result")
    assert refusal(too_early) == (409, "RUN_CONFLICT")
    assert too_early.json()["error"]["retryable"]

    run.gate.set()

    assert run.result()["output"] == {"text": "One, two."}
    state = run.state()
    ended_at = datetime.fromisoformat(state.pop("endedAt"))
    assert state == {**facts, "status": "completed"}
    assert ended_at > datetime.fromisoformat(state["createdAt"])


def test_the_output_is_the_text_of_the_last_step(member, model):
    script = model.script(calls("Let me look.", ("probe__echo", {"text": "a"})), says("Found."))

    run = member.start(script.tag)

    assert outline(run.events()) == [
        *("run.started", "output.delta step-1 Let me look.", "usage.reported step-1"),
        *("tool.requested probe.echo", "tool.completed probe.echo", *answered("Found.", step=2)),
    ]
    assert run.result()["output"] == {"text": "Found."}
    assert script.requests[1]["messages"][2]["content"] == "Let me look."


def test_a_repeat_gives_the_same_run_during_it_and_after_it(mesh, member, model):
    run = held_run(member, model, key="once")

    during = member.start(run.script.tag, key="once")
    run.gate.set()
    events = run.events()
    after = member.start(run.script.tag, key="once")

    served = {"deployment": "scripted", "engine": "direct"}
    assert during.created == {**run.created, **served, "status": "running"}
    assert (after.id, after.created["status"]) == (run.id, "completed")
    assert after.events() == events
    assert len(run.script.requests) == 1
    assert runs_of(mesh, member) == [(run.id,)]


def test_spelling_the_body_another_way_makes_no_other_request(member, model):
    ticket = {"body": model.script(says("Hi.")).tag + " é", "card_number": "1"}
    ticket["customer"] = {"name": "n", "email": "e"}
    run = member.start(ticket, "kit.triage", key="once")

    body = {"operationKey": "kit.triage", "input": ticket, "ifBusy": "queue"}
    respelled = json.dumps(body, sort_keys=True, indent=2, ensure_ascii=True)
    repeat = member.post("/api/agent/runs", content=respelled, headers={"Idempotency-Key": "once"})

    assert answer(repeat, 202)["runId"] == run.id


def test_concurrent_repeats_make_one_run(mesh, member, model):
    script = model.script(says("Once."))

    with ThreadPoolExecutor(16) as pool:
        runs = list(pool.map(lambda _: member.start(script.tag, key="once"), range(16)))

    assert len({(run.id, run.session_id) for run in runs}) == 1
    assert outline(runs[0].events()) == ["run.started", *answered("Once.")]
    assert len(script.requests) == 1
    sessions = "SELECT count(*) FROM session_store.sessions WHERE actor_id = $1"
    assert mesh.sql(sessions, member.actor_id) == [(1,)]


@pytest.mark.parametrize("change", ["message", "operation", "sessionId", "ifBusy"])
def test_the_same_key_with_another_body_is_a_conflict(mesh, member, model, change):
    request = {"message": model.script(says("Hi.")).tag, "key": "once"}
    run = member.start(**request)
    others = {
        "message": "Another",
        "operation": "kit.chat",
        "sessionId": run.session_id,
        "ifBusy": "interrupt",
    }

    response = member.submit(**request | {change: others[change]})

    assert refusal(response) == (409, "RUN_CONFLICT")
    assert not response.json()["error"]["retryable"]
    assert run.result()["status"] == "completed"
    assert runs_of(mesh, member) == [(run.id,)]


def test_each_actor_has_their_own_keys(mesh, member, model):
    script, key = model.script(says("Hi."), says("Hi.")), uuid.uuid4().hex

    mine, theirs = (api.start(script.tag, key=key) for api in (member, mesh.admin))

    assert mine.id != theirs.id
    assert [run.result()["status"] for run in (mine, theirs)] == ["completed"] * 2


def test_many_runs_at_once_each_get_their_own_answer(member, model):
    def ask(number):
        script = model.script(calls(("probe__echo", {"text": str(number)})), says(f"#{number}"))
        events = member.start(script.tag).events()
        return outline(events)[-3:], script.requests[1]["messages"][-1]["content"]

    with ThreadPoolExecutor(40) as pool:
        seen = list(pool.map(ask, range(80)))

    assert seen == [(answered(f"#{number}", step=2), str(number)) for number in range(80)]
