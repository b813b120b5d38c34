"""What nodes do, and that a workflow is a run like any other."""

import json
import threading

from backstay.client import Client
from tests.support.api import answer, refusal, text_of
from tests.support.runs import conversation, next_turn, tool_results
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.support.work_items import decide, work_item
from tests.workflows import flows
from tests.workflows.watching import failure, seen, send, start, states, steps, value


def test_a_review_fans_out_joins_and_waits_for_its_approval(owner, reviewer, model):
    script = model.script(says("It is ", "sound."))
    run = owner.start(script.tag, "claims.review")
    asked = run.wait_for("approval.required")

    assert run.state()["status"] == "awaiting-approval"
    assert states(run) == dict.fromkeys(
        ["fan", "facts", "opinion", "both", "gate"], "completed"
    ) | {
        "sign": "waiting",
        "done": "pending",
    }
    assert (asked["stepId"], work_item(reviewer, asked)["nodeId"]) == ("sign", "sign")
    assert refusal(decide(owner, asked, "approved")) == (403, "FORBIDDEN")
    answer(decide(reviewer, asked, "approved"))

    assert run.result()["output"] == {"text": "It is sound."}
    assert steps(run) == dict.fromkeys(["facts", "opinion", "gate", "sign", "done"], "completed")
    trajectory = answer(owner.get(f"{run.path}/trajectory"))["steps"]
    nodes = {step["nodeId"]: step["state"] for step in trajectory if step["kind"] == "node"}
    assert nodes == steps(run)
    assert all("endedAt" in step for step in trajectory)
    assert trajectory[0]["engine"] == "workflow"


def test_the_manuals_example(owner, reviewer, model):
    analyses = [says(f"Finding {number} [e2].") for number in range(3)]
    script = model.script(*analyses, says("The report [e2]."))
    run = owner.start(script.tag, "inquiry.report")
    asked = run.wait_for("approval.required")

    assert all("40,000" in conversation(request)[0][1] for request in script.requests)
    assert all(f"Finding {n}" in work_item(reviewer, asked)["prompt"] for n in range(3))
    assert len(script.requests) == 3
    answer(decide(reviewer, asked, "approved"))

    result = run.result()
    assert result["output"] == {"text": "The report [e2]."}
    assert {each["id"]: each["cited"] for each in result["citations"]} == {"e1": False, "e2": True}
    assert states(run)["unsound"] == "not-reached"


def test_the_manuals_example_stops_at_a_made_up_source(owner, model):
    script = model.script(says("One [e1]."), says("Two [e9]."), says("Three."))
    run = owner.start(script.tag, "inquiry.report")

    assert "does not exist" in run.result()["output"]["text"]
    assert "review" not in steps(run)


def test_parallel_models_stream_at_once_under_their_own_steps(owner, model):
    gate = threading.Event()
    one, two = (model.script(says(word, gate, "!")) for word in ("One", "Two"))
    run = start(owner, "pair", a=one.tag, b=two.tag)
    assert {event["stepId"] for event in seen(run, "output.delta", 2)} == {"one", "two"}
    gate.set()

    assert value(run) == ["One!", "Two!"]
    events = run.events()
    assert text_of([event for event in events if event.get("stepId") == "two"]) == "Two!"
    attempts = answer(owner.get("/api/agent/usage/attempts"))["attempts"]
    assert sorted(each["stepId"] for each in attempts) == ["one", "two"]


def test_parallel_models_cannot_overspend_together(backend, owner, model):
    limit = {"actorId": owner.actor_id, "measure": "tokens", "period": "month", "amount": "15"}
    answer(backend.admin.post("/api/admin/limits", json=limit))
    script = model.script(says("One"), says("Two"))

    assert failure(start(owner, "pair", a=script.tag, b=script.tag)) == "BUDGET_EXCEEDED"
    assert len(script.requests) == 1
    (left,) = answer(owner.get("/api/agent/limits"))["limits"]
    assert (left["used"], left["reserved"]) == ("15", "0")


def test_a_model_is_corrected_until_its_output_fits(owner, model):
    script = model.script(says("Seven"), says('{"n": 7}'))
    run = start(owner, "typed", a=script.tag)

    assert value(run) == 8
    assert text_of(run.events()) == '{"n": 7}'


def test_a_model_calls_tools_and_carries_on_after_an_approval(owner, reviewer, model, new_probe):
    probe = new_probe(held=False)
    script = model.script(
        calls(("probe__echo", {"text": "hi"})),
        calls(("probe__refund", probe.arguments)),
        says("Refunded."),
    )
    run = start(owner, "react", a=script.tag)
    asked = run.wait_for("approval.required")
    assert states(run)["one"] == "waiting"
    answer(decide(reviewer, asked, "approved"))

    assert value(run) == "Refunded."
    assert tool_results(script.requests[2]) == ["hi", f"refunded {probe.key}"]
    assert len(script.requests[0]["tools"]) == 3
    assert next_turn(run, model)[1:] == [("assistant", '{"value":"Refunded."}')]


def test_a_turn_is_its_input_and_its_output(owner, model):
    script = model.script(says("Seven"), says('{"n": 7}'))
    run = start(owner, "typed", a=script.tag)
    run.events()
    said = [("user", f'{{"a":"{script.tag}"}}'), ("assistant", '{"value":8}')]

    chat = answer(owner.get(f"/api/agent/sessions/{run.session_id}/messages"))["messages"]
    assert [(each["role"], each["text"]) for each in chat] == said
    assert next_turn(run, model) == said


def test_a_model_node_has_its_own_instructions_and_the_data_policy(owner, model):
    script, secret = model.script(says("Hi")), "ghp_" + "a1B2" * 9
    assert value(start(owner, "say", a=f"{script.tag} {secret}")) == "Hi"

    instructions, prompt = script.requests[0]["messages"]
    assert instructions["content"] == "Be brief."
    assert secret not in prompt["content"]


def test_a_tools_result_keeps_its_type(owner):
    assert value(start(owner, "values")) == ["12", "12"]


def test_a_wide_list_comes_back_in_order(owner):
    items = [f"item {number}" for number in range(200)]

    assert value(start(owner, "items", items=items)) == [{"value": each} for each in items]


def test_a_nodes_end_commits_with_the_next_ones_start_unless_temporal_is_between(backend, owner):
    run = start(owner, "values")
    run.events()

    trajectory = answer(owner.get(f"{run.path}/trajectory"))["steps"]
    first, second, _ = (step for step in trajectory if step["kind"] == "node")
    assert second["startedAt"] != first["startedAt"]
    assert (first["endedAt"] == second["startedAt"]) == (not backend.temporal)


def test_a_long_loop_without_work_ends(owner):
    run = start(owner, "count")

    assert value(run) == 250
    nodes = answer(owner.get(f"{run.path}/graph"))["nodes"]
    assert {node["nodeId"]: node["steps"] for node in nodes}["rounds.done"] == 250


def test_an_artifact_is_the_callers(owner):
    artifact = value(start(owner, "file", a="reader"))

    assert owner.get(f"/api/artifacts/{artifact['artifactId']}/content").text == "Dear reader"


def test_authority_is_checked_at_each_node(backend, owner, new_probe):
    first, second = new_probe(), new_probe(held=False)
    run = start(owner, "two_steps", a=first.key, b=second.key)
    first.wait_for("started")
    backend.admin.set_roles(owner)
    first.let_go()

    assert failure(run) == "FORBIDDEN"
    assert second.notes() == []


def test_events_that_wait_for_company_do_not_wait_for_a_slow_node(owner, new_probe):
    first, second = new_probe(), new_probe()
    run = start(owner, "two_looks", a=first.key, b=second.key)
    with run.stream() as events:
        requests = (event for event in events if event["type"] == "tool.requested")
        for probe in (first, second):
            next(requests)
            probe.let_go()

    assert steps(run) == dict.fromkeys(["first", "second", "done"], "completed")


def test_a_revocation_binds_even_the_next_query(backend, owner, new_probe):
    """No command's start judges it again, and the store does not read between such steps."""
    first, second = new_probe(), new_probe(held=False)
    run = start(owner, "two_looks", a=first.key, b=second.key)
    first.wait_for("started")
    backend.admin.set_roles(owner)
    first.let_go()

    assert failure(run) == "FORBIDDEN"
    assert [event["type"] for event in run.events()].count("tool.requested") == 1
    assert second.notes() == []


def test_a_forgotten_source_reaches_no_later_model(backend, owner, model):
    script, notes = model.script(says("Hi")), [f"{each}-{owner.actor_id}" for each in "ab"]
    kept, lost = (start(owner, "quote", a=script.tag, note=note) for note in notes)
    lost.wait_for("node.waiting")
    source = {"kind": "bench.note", "sourceId": notes[1]}
    answer(backend.admin.post("/api/admin/sources/forget", json=source), 202)
    for run in (kept, lost):
        answer(send(run, "go"))

    assert (value(kept), failure(lost)) == ("Hi", "SOURCE_WITHDRAWN")
    (request,) = script.requests
    assert "a secret" in conversation(request)[0][1]
    (context,) = answer(owner.get(f"{kept.path}/contexts"))["contexts"]
    assert context["stepId"] == "one"


def test_a_run_finishes_on_its_own_release(backend, owner):
    def deploy(word):
        operation = flows.operation(flows.chain(f"'{word}'", **{word: flows.signal()}))
        before = answer(backend.admin.get("/api/admin/project"))["releaseDigest"]
        module = {"module": "edited", "operations": {"flow": operation}}
        (backend.project / "modules" / "edited.yaml").write_text(json.dumps(module))
        eventually(
            lambda: answer(backend.admin.get("/api/admin/project"))["releaseDigest"] != before, 60
        )
        return owner.start({}, "edited.flow")

    runs = [deploy("old"), deploy("new")]
    for run in runs:
        answer(send(run, "go"))

    assert [value(run) for run in runs] == ["old", "new"]
    assert "old" in states(runs[0])


def test_the_graph_is_paged_and_private(backend, owner, reviewer, model):
    run = start(owner, "values")
    run.events()
    chat = owner.start(model.script(says("Hi")).tag)

    with Client(backend.address("agent-server"), owner.token) as client:
        nodes = list(client.get_run_graph(run.id, page_size=2))
    assert [(node.node_id, node.next) for node in nodes] == [
        ("text", ("object",)),
        ("object", ("done",)),
        ("done", ()),
    ]
    assert refusal(reviewer.get(f"{run.path}/graph")) == (404, "NOT_FOUND")
    assert refusal(owner.get(f"{run.path}/graph?cursor=x")) == (400, "INVALID_INPUT")
    assert refusal(owner.get(f"{chat.path}/graph")) == (400, "INVALID_INPUT")
