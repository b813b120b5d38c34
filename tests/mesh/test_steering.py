"""Adding a message to a running turn."""

import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

from backstay import Client
from backstay.shared.limits import MAX_STEERS_PER_RUN
from tests.support.api import Run, answer, refusal
from tests.support.runs import answered, conversation, held_run, next_turn, outline
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually

UNANSWERED = ("assistant", "(That turn ended before I had answered.)")


def send(run, message, *, key=None, by=None):
    headers = {"Idempotency-Key": key or uuid.uuid4().hex}
    return (by or run.api).post(f"{run.path}/steer", json={"message": message}, headers=headers)


def steer(run, message, **options):
    return answer(send(run, message, **options))


def run_of(steering, first):
    return Run(first.api, {"runId": steering["runId"], "sessionId": first.session_id})


def user_messages(messages):
    return [text for role, text in messages if role == "user"]


def test_a_message_during_the_last_answer_keeps_the_run_going(member, model):
    run, aside = held_run(member, model), model.script(says("Deux."))

    outcomes = [steer(run, aside.tag, key="once") for _ in range(2)]
    run.gate.set()

    assert outcomes == [{"outcome": "injected", "runId": run.id}] * 2
    assert outline(run.events()) == [
        *("run.started", "output.delta step-1 One, ", "steer.received", "output.delta step-1 two."),
        *("usage.reported step-1", "steer.delivered", *answered("Deux.", step=2)),
    ]
    said = [("user", run.script.tag), ("assistant", "One, two."), ("user", aside.tag)]
    assert conversation(aside.requests[0]) == said
    assert next_turn(run, model) == [*said, ("assistant", "Deux.")]
    assert steer(run, aside.tag, key="once") == outcomes[0]
    assert refusal(send(run, "Another", key="once")) == (409, "RUN_CONFLICT")


def test_a_message_during_a_tool_call_follows_its_result(member, model, new_probe):
    probe, aside = new_probe(), model.script(says("Done."))
    run = member.start(model.script(calls(("probe__look", probe.arguments))).tag)
    eventually(probe.notes)

    assert steer(run, aside.tag)["outcome"] == "injected"
    probe.let_go()

    assert run.result()["output"] == {"text": "Done."}, aside.refusals
    roles = [role for role, _ in conversation(aside.requests[0])]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]
    assert probe.notes() == ["started", "finished"]


def test_a_run_that_has_ended_or_is_queued_defers_it(member, model):
    first = held_run(member, model)
    queued = member.start(model.script(says("B")).tag, sessionId=first.session_id)
    early, late = model.script(says("C")), model.script(says("D"))

    deferred = steer(queued, early.tag, key="early")
    first.gate.set()
    assert run_of(deferred, first).result()["output"] == {"text": "C"}
    afterwards = steer(first, late.tag)

    assert (deferred["outcome"], afterwards["outcome"]) == ("deferred", "deferred")
    assert run_of(afterwards, first).result()["output"] == {"text": "D"}
    assert steer(queued, early.tag, key="early") == deferred


def test_messages_that_race_the_end_are_each_shown_once(member, model):
    run = held_run(member, model)
    asides = [model.script(says("Noted.")).tag for _ in range(MAX_STEERS_PER_RUN + 4)]

    with ThreadPoolExecutor(4) as pool:
        sending = pool.map(lambda tag: steer(run, tag), asides)
        run.gate.set()
        outcomes = list(sending)

    assert {run_of(each, run).result()["status"] for each in outcomes} == {"completed"}
    injected = sum(each["outcome"] == "injected" for each in outcomes)
    assert outline(run.events()).count("steer.delivered") == injected <= MAX_STEERS_PER_RUN
    assert sorted(user_messages(next_turn(run, model))) == sorted([run.script.tag, *asides])


def test_a_cancel_leaves_the_message_to_the_next_turn(member, model):
    run = held_run(member, model)
    steer(run, "Wait.")

    run.cancel()

    assert "steer.delivered" not in outline(run.events())
    said = [("user", run.script.tag), UNANSWERED, ("user", "Wait."), UNANSWERED]
    assert next_turn(run, model) == said


def test_a_message_that_the_provider_refuses_does_not_fail_later_turns(member, model):
    run = held_run(member, model)
    steer(run, model.script(fails(400)).tag)
    run.gate.set()

    assert run.result()["error"]["code"] == "PROVIDER_REJECTED"
    assert next_turn(run, model) == [("user", run.script.tag), ("assistant", "One, two.")]


def test_a_message_outlives_the_agent_server(new_mesh, model):
    with new_mesh() as mesh:
        run, aside = held_run(mesh.admin, model), model.script(says("Deux."))
        with Client.local(mesh.data_dir) as client:
            assert client.run(run.id).steer(aside.tag).outcome == "injected"

        os.kill(mesh.pid("agent-server"), signal.SIGKILL)

        assert outline(run.events())[-4:] == ["steer.delivered", *answered("Deux.")]
        assert user_messages(conversation(aside.requests[0])) == [run.script.tag, aside.tag]


def test_only_the_owner_steers_and_only_with_the_permission(mesh, member, model):
    run = held_run(member, model)

    with mesh.admin.new_actor("member") as other:
        assert refusal(send(run, "Hi", by=other)) == (404, "NOT_FOUND")
    assert refusal(send(run, "Hi", by=mesh.admin)) == (403, "FORBIDDEN")
    assert refusal(send(run, "")) == (400, "INVALID_INPUT")
    mesh.admin.set_roles(member)
    assert refusal(send(run, "Hi")) == (403, "FORBIDDEN")

    run.gate.set()
    assert "steer.received" not in outline(run.events())
