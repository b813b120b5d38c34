"""What holds whichever the engine is."""

import json
import subprocess
import threading
import time
import uuid
from dataclasses import replace

import pytest

from backstay.client import Client
from backstay.shared.engines import ENGINES, FALLBACKS
from tests.engines.model import Call, Say
from tests.engines.scenarios import RETOLD, shell
from tests.engines.trial import failure, output, steer
from tests.support.api import answer, refusal
from tests.support.mesh import BACKSTAY, clean_environment
from tests.support.runs import outline
from tests.support.scripted_model import fails
from tests.support.waiting import eventually
from tests.support.work_items import decide, work_item

REFUND = '/call desk.refund {"order": "7"}'


def forget(trial, note):
    body = {"kind": "desk.note", "sourceId": note}
    assert trial.mesh.admin.post("/api/admin/sources/forget", json=body).is_success


def test_the_registry_is_listed_and_says_what_is_installed(mock):
    listed = {each["id"]: each for each in answer(mock.member.get("/api/agent/engines"))["engines"]}

    assert list(listed) == list(ENGINES)
    available = {name for name, each in listed.items() if each["available"]}
    assert available == {"crush", "cursor", "goose", "mock", "qwen"}
    assert "finds no `codex-acp`" in listed["codex"]["whyUnavailable"]
    assert (listed["goose"]["governed"], listed["codex"]["governed"]) == (True, False)
    assert "approvals" in [each["capability"] for each in listed["crush"]["fallbacks"]]
    assert listed["goose"]["models"] == []
    with Client.local(mock.mesh.data_dir) as admin:
        models = {each.id: each.models for each in admin.list_engines(page_size=5)}
    assert (len(models), models["goose"], models["mock"]) == (14, ("scripted",), ())


def test_the_command_says_what_happens_without_a_capability(mock):
    command = [*BACKSTAY, "engines", "show", "crush", "--data-dir", mock.mesh.data_dir]
    shown = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)

    assert f"No approvals: {FALLBACKS['approvals']}" in shown.stdout


def test_one_that_is_not_installed_is_refused_before_a_run_exists(mock):
    session = mock.member.new_session()
    refused = mock.member.submit("Hello", "desk.codex", sessionId=session)

    assert refusal(refused) == (409, "ENGINE_UNAVAILABLE")
    assert mock.mesh.sql("SELECT FROM session_store.runs WHERE session_id = $1", session) == []


def test_callers_see_the_usual_events_and_the_audit_log_has_them(mock):
    run = mock.tell(f"{REFUND}\n/run ls\n/call desk.helper {{}}\n/call probe.other")

    assert outline(mock.finish(run, "approved")) == [
        "run.started",
        *("tool.requested desk.refund", "approval.required", "approval.resolved"),
        "tool.completed desk.refund",
        *("tool.requested system.native_execute", "approval.required", "approval.resolved"),
        "tool.completed system.native_execute",
        *("tool.requested desk.helper", "tool.completed desk.helper TOOL_ARGUMENTS_INVALID"),
        *("tool.requested", "tool.completed TOOL_DENIED"),
        f"output.delta step-5 {output(run)}",
        "run.completed",
    ]
    assert output(run).startswith("refunded 7\nAllowed.\n")
    records = answer(mock.mesh.admin.get("/api/admin/audit", params={"runId": run.id}))["records"]
    started = {each["target"] for each in records if each["action"] == "command.start"}
    assert started == {"desk.refund", "system.native_execute"}


def test_a_permission_request_is_a_work_item_that_shows_the_call(stand_in):
    run = stand_in.start(shell("echo ahoy"), Say("Done."))
    asked = run.wait_for("approval.required")

    assert run.state()["status"] == "awaiting-approval"
    item = work_item(stand_in.reviewer, asked)
    assert item["arguments"] == {"title": "Shell", "details": {"command": "echo ahoy"}}
    assert refusal(decide(stand_in.member, asked, "approved")) == (403, "FORBIDDEN")
    answer(decide(stand_in.reviewer, asked, "approved"))
    assert output(run) == "Done."
    assert json.loads(run.script.bodies[1])["messages"][-1]["content"] == "ahoy"


def test_a_rejection_or_an_expiry_is_a_denial_or_fails_the_run(mock):
    lenient, strict = (mock.tell("/run ls", each) for each in ("brief", "brief-and-strict"))
    rejected = mock.tell("/run ls", "strict")
    answer(decide(mock.reviewer, rejected.wait_for("approval.required"), "rejected"))

    assert output(lenient) == "Denied."
    assert lenient.wait_for("tool.completed")["errorCode"] == "APPROVAL_TIMED_OUT"
    assert (failure(strict), failure(rejected)) == ("APPROVAL_TIMED_OUT", "APPROVAL_REJECTED")


@pytest.mark.parametrize(("operation", "said"), [("trusted", "Allowed."), ("reading", "Denied.")])
def test_an_operation_may_answer_for_people(mock, operation, said):
    run = mock.tell("/run ls", operation)
    mock.finish(run)
    assert output(run) == said


@pytest.mark.slow
def test_waiting_for_a_person_does_not_count_against_the_timeout(mock):
    began, run = time.monotonic(), mock.tell(f"{REFUND}\n/wait", "hasty")
    asked = run.wait_for("approval.required")
    eventually(lambda: time.monotonic() > began + 12)
    answer(decide(mock.reviewer, asked, "approved"))

    assert outline(run.events())[-2:] == ["tool.completed desk.refund", "run.failed RUN_TIMEOUT"]


def test_authority_is_judged_again_after_an_approval(mock):
    with mock.mesh.admin.new_actor("member") as leaver:
        run = replace(mock, member=leaver).tell("/run ls")
        asked = run.wait_for("approval.required")
        mock.mesh.admin.set_roles(leaver)
        answer(decide(mock.reviewer, asked, "approved"))
        assert failure(run) == "FORBIDDEN"


@pytest.mark.parametrize(
    ("operation", "message", "code"),
    [
        ("two-rounds", '/call desk.shout {"text": "a"}\n' * 3, "TOOL_ROUNDS_EXCEEDED"),
        ("terse", "More than ten bytes.", "OUTPUT_TOO_LARGE"),
        ("prudish", "I am ada@example.com", "EGRESS_REFUSED"),
        ("prudish", "/call desk.leak", "EGRESS_REFUSED"),
        ("mock", "/fail", "ENGINE_FAILED"),
    ],
)
def test_the_operations_limits_hold(mock, operation, message, code):
    assert failure(mock.tell(message, operation)) == code


def test_prompts_and_results_pass_the_data_policy(mock):
    said = output(mock.tell("I am bo@example.com\n/call desk.leak\n/context", "private"))

    assert said.startswith("I am ")
    assert "Write to " in said
    assert "example.com" not in said


def test_a_budget_stops_an_engines_model_requests(mock):
    run = mock.start(Call(("desk__shout",), {"text": "a"}), Say("Never."), operation="frugal")

    assert failure(run) == "BUDGET_EXCEEDED"
    assert len(run.script.bodies) == 1


@pytest.mark.parametrize("engine", ["goose", "cursor"])
def test_a_providers_refusal_fails_the_run_with_its_own_code(mock, engine):
    assert failure(mock.start(fails(401), operation=engine)) == "PROVIDER_REJECTED"


def test_an_answer_that_does_not_fit_is_corrected(stand_in):
    run = stand_in.start(Say("Seven."), Say("7"), operation="counted")

    assert run.result()["output"] == 7
    assert "JSON Schema" in run.script.bodies[0]
    assert "Answer again" in run.script.bodies[1]


def test_a_steer_is_injected_or_deferred_as_declared(mock, stand_in):
    waiting = mock.tell('/call desk.shout {"text": "a"}\n/wait')
    waiting.wait_for("tool.completed")
    assert steer(waiting, "To port!")["outcome"] == "injected"
    assert output(waiting) == "A\nTo port!"

    gate = threading.Event()
    busy = stand_in.start(Say("Done.", gate))
    assert steer(busy, "To port!")["outcome"] == "deferred"
    gate.set()
    stand_in.finish(busy)


def test_a_steer_that_the_turn_did_not_take_is_its_next_prompt(mock):
    run = mock.tell(REFUND)
    asked = run.wait_for("approval.required")
    assert steer(run, "To port!")["outcome"] == "injected"
    answer(decide(mock.reviewer, asked, "approved"))

    assert output(run).endswith("To port!")


def test_nothing_that_has_seen_a_withdrawn_source_is_used_again(stand_in):
    note = uuid.uuid4().hex
    recite = Call(("desk__recite",), {"note": note})
    first = stand_in.start(recite, shell(f"touch {note}"), Say(f"It says {note[::-1]}."))
    stand_in.finish(first, "approved")
    assert stand_in.files(note)
    forget(stand_in, note)
    eventually(lambda: not stand_in.files(note))

    second = stand_in.start(Say("Done."), after=first)
    stand_in.finish(second)
    assert RETOLD in second.script.bodies[0]
    assert note[::-1] not in second.script.bodies[0]


@pytest.mark.parametrize("engine", ["goose", "cursor"])
def test_a_source_that_is_withdrawn_within_a_turn_ends_it(mock, engine):
    note = uuid.uuid4().hex
    calls = Call(("desk__recite",), {"note": note}), Call(("desk__refund",), {"order": "7"})
    run = mock.start(*calls, Say("Never."), operation=engine)
    asked = run.wait_for("approval.required")
    forget(mock, note)
    answer(decide(mock.reviewer, asked, "approved"))

    assert failure(run) == "SOURCE_WITHDRAWN"
    assert len(run.script.bodies) == 2


def test_a_session_goes_on_under_another_engine(mock):
    first = mock.tell('/call desk.shout {"text": "fog"}\n/run ls', "trusted")
    second = mock.start(Say("Done."), after=first, operation="cursor")
    mock.finish(second)

    assert "FOG" in second.script.bodies[0]
