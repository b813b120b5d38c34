"""Limits, hooks, templates and citations, on a mesh."""

import json
import threading
import uuid

import pytest

from backstay import Client
from backstay.client import Citation
from tests.support.api import refusal, text_of
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually


def ticket(question, **more):
    return {"question": question, "email": "ann@example.com", **more}


def contents(request):
    return [message["content"] for message in request["messages"]]


def test_an_input_is_limited_whatever_its_spacing(served, model):
    message = model.script(says("Fine.")).tag.ljust(60 - len('{"message":""}'))

    assert refusal(served.admin.submit(message + "!", "desk.small")) == (413, "PAYLOAD_TOO_LARGE")
    spaced = json.dumps({"operationKey": "desk.small", "input": {"message": message}}, indent=8)
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    assert served.admin.post("/api/agent/runs", content=spaced, headers=headers).status_code == 202


def test_an_answer_is_stopped_at_its_limit_in_bytes(served, model):
    fitting, never = model.script(says("ééééé")), threading.Event()
    endless = model.script(says("ééé", "ééé", never))

    assert served.admin.start(fitting.tag, "desk.small").result()["output"] == {"text": "ééééé"}
    run = served.admin.start(endless.tag, "desk.small")

    assert run.result()["error"]["code"] == "OUTPUT_TOO_LARGE"
    assert len(text_of(run.events()).encode()) <= 10
    assert endless.disconnected.wait(10)


def test_hook_and_templates_see_only_what_may_leave_and_never_run_it(served, model):
    script = model.script(says("Yes."))
    question = script.tag + " {{ 6 * 7 }} {% for"

    assert served.admin.start(ticket(question), "desk.ask").result()["status"] == "completed"

    instructions, prompt = contents(script.requests[0])
    assert instructions == f'Help admin. The hook saw {{"question":"{question}"}}.'
    assert f": {question}\n\nSources." in prompt
    assert prompt.endswith("\n[faq] Common questions")


def test_what_was_prepared_is_screened_like_any_prompt(served, model):
    script, key = model.script(says("Yes.")), "AKIA" + "Q7" * 8

    served.admin.start(ticket(f"{script.tag} {key}"), "desk.ask").result()

    instructions, prompt = contents(script.requests[0])
    assert key not in instructions + prompt
    assert "[REDACTED:" in instructions
    assert "[REDACTED:" in prompt


def test_what_a_hook_gives_is_no_template(served, model):
    script = model.script(says("Yes."))

    served.admin.start(script.tag, "desk.hooked").result()

    assert contents(script.requests[0]) == ["{{ 6 * 7 }}", script.tag]


def test_a_name_that_this_input_lacks_fails_the_run_before_any_request(served, model):
    script = model.script(says("Yes."))

    error = served.admin.start(ticket(script.tag), "desk.toned").result()["error"]

    assert error["code"] == "PREPARE_FAILED"
    assert "`tone`, which is undefined" in error["message"]
    assert script.requests == []
    served.admin.start(ticket(script.tag, tone="brief"), "desk.toned").result()
    assert contents(script.requests[0])[0] == "Be brief."


@pytest.mark.parametrize(
    ("message", "why"),
    [
        ("refuse", "There is no such order."),
        ("raise", "The prepare hook of desk.hooked raised ValueError."),
        ("exit", "The prepare hook of desk.hooked raised SystemExit."),
        ("hang", "The prepare hook of desk.hooked took over 1 seconds."),
        ("text", "The prepare hook of desk.hooked returned a str, and not Prepared or None."),
    ],
)
def test_a_hook_that_fails_ends_its_run(served, message, why):
    error = served.admin.start(message, "desk.hooked").result()["error"]

    assert (error["code"], error["message"]) == ("PREPARE_FAILED", why)


def test_an_input_that_a_hook_refused_stays_out_of_history(served, model):
    refused = served.admin.start("refuse this", "desk.hooked")
    script = model.script(says("Yes."))

    served.admin.start(script.tag, "desk.hooked", sessionId=refused.session_id).result()

    assert contents(script.requests[0])[1:] == [script.tag]


def test_a_hook_does_not_run_for_an_actor_who_has_lost_the_role(served, model, probe_dir):
    go, name = threading.Event(), uuid.uuid4().hex
    with served.admin.new_actor("admin") as actor:
        ahead = actor.start(model.script(says("Yes.", after=go)).tag)
        queued = actor.start(f"note {name}", "desk.hooked", sessionId=ahead.session_id)
        served.admin.set_roles(actor, "member")
        go.set()

        assert queued.result()["error"]["code"] == "FORBIDDEN"
    assert not (probe_dir / name).exists()


def test_citations_are_the_runs_own_sources_and_outlast_its_worker(served, model):
    never = threading.Event()
    search = ("desk__search", {"topic": "returns"})
    script = model.script(
        calls(search, search), says("", after=never), says("30 days [returns, made-up] [other].")
    )
    run = served.admin.start(ticket(script.tag), "desk.ask")
    eventually(lambda: len(script.requests) == 2)

    served.mesh.restart("agent-server")

    url = "https://shop.example/returns?signed=1"
    assert run.result()["citations"] == [
        {"id": "returns", "title": "Returns", "url": url, "locator": "page 4", "cited": True},
        {"id": "faq", "title": "Common questions", "cited": False},
        {"id": "delivery", "title": "Delivery", "cited": False},
    ]
    with Client.local(served.mesh.data_dir) as client:
        assert client.run(run.id).citations()[0] == Citation(
            "returns", "Returns", url, "page 4", True
        )
    # The prompt holds a random value, so the hook did not run again.
    assert script.requests[2] == script.requests[1]
    assert contents(script.requests[2])[-1].endswith(
        "[returns] Returns, page 4\n[delivery] Delivery"
    )

    following = model.script(says("As I said [returns]."))
    later = served.admin.start(following.tag, sessionId=run.session_id)
    assert "citations" not in later.result()
    assert contents(script.requests[0])[1] in contents(following.requests[0])
