"""Retries, and the closing of what is open."""

import threading

from tests.support.api import answer
from tests.support.scripted_model import calls, fails, says
from tests.support.work_items import decide, work_item
from tests.workflows.watching import failure, seen, send, start, states, steps, value


def test_a_query_is_retried_after_a_pause(owner, new_probe):
    run = start(owner, "flaky_query", key=new_probe().key, failures=2)

    assert value(run) == "at last"
    assert list(steps(run).items())[:3] == [
        ("one", "TOOL_FAILED"),
        ("one~2", "TOOL_FAILED"),
        ("one~3", "completed"),
    ]
    assert [event["stepId"] for event in seen(run, "node.waiting", 2)] == ["one~2", "one~3"]


def test_an_idempotent_command_is_retried_under_one_key_until_the_limit(owner, new_probe):
    probe = new_probe()
    run = start(owner, "flaky_charge", key=probe.key, failures=9)

    assert failure(run) == "TOOL_FAILED"
    assert probe.notes() == [f"{run.id}.one"] * 3


def test_another_command_is_not_retried(owner, new_probe):
    probe = new_probe()

    assert failure(start(owner, "flaky_letter", key=probe.key, failures=1)) == "TOOL_FAILED"
    assert probe.notes() == ["started"]


def test_nor_is_a_body_that_has_run_one(owner, new_probe):
    letter = new_probe(held=False)
    run = start(owner, "flaky_body", a=letter.key, key=new_probe().key, failures=1)

    assert failure(run) == steps(run)["part"] == "TOOL_FAILED"
    assert letter.notes() == ["started", "finished"]


def test_nor_one_whose_keys_could_go_to_other_items(owner, model, new_probe):
    listed_anew, fixed = new_probe(), new_probe()
    script = model.script(says('{"n": 1}'), says('{"n": 2}'))
    unsafe = start(owner, "flaky_list", a=script.tag, key=listed_anew.key, failures=1)
    safe = start(owner, "flaky_items", key=fixed.key, failures=1)

    assert (steps(unsafe)["part"], len(listed_anew.notes())) == ("TOOL_FAILED", 1)
    assert steps(safe)["all~2"] == "completed"
    assert fixed.notes() == [f"{safe.id}.all[0].one"] * 2


def test_a_model_node_is_retried_unless_it_has_called_a_command(owner, model, new_probe):
    harmless = model.script(calls(("probe__echo", {"text": "hi"})), fails(400), says("Done."))
    harmful = model.script(calls(("probe__notify", new_probe(held=False).arguments)), fails(400))

    assert value(start(owner, "react", a=harmless.tag)) == "Done."
    assert steps(start(owner, "react", a=harmful.tag)) == {"one": "PROVIDER_REJECTED"}


def test_a_failed_body_closes_its_nodes_and_the_run_goes_on(owner, reviewer, model, new_probe):
    query, command, script = new_probe(), new_probe(), model.script(says("Hm", threading.Event()))
    run = start(owner, "abandon", a=query.key, b=command.key, c=script.tag)
    asked = {"stepId" in each: each for each in seen(run, "approval.required", 2)}
    query.wait_for("started")
    run.wait_for("output.delta")
    answer(decide(reviewer, asked[True], "rejected"))

    query.wait_for("started", "stopped")
    assert script.disconnected.wait(10)
    seen(run, "node.waiting", 3)
    assert work_item(reviewer, asked[False])["outcome"] == "cancelled"
    assert states(run)["part.nap"] == "cancelled"
    answer(send(run, "after"))

    assert value(run) is False
    assert steps(run) == {
        **{f"part.{name}": "cancelled" for name in ("look", "pay", "talk", "nap")},
        **dict.fromkeys(["part.sign", "part"], "APPROVAL_REJECTED"),
        **dict.fromkeys(["after", "done"], "completed"),
    }
    assert command.notes() == []


def test_a_cancel_closes_everything_once(owner, reviewer, model, new_probe):
    letter, script = new_probe(), model.script(says("Hm", threading.Event()))
    run = start(owner, "everything", a=letter.key, b=script.tag)
    asked = run.wait_for("approval.required")
    letter.wait_for("started")
    run.wait_for("output.delta")
    run.cancel()
    run.cancel()

    assert steps(run) == dict.fromkeys(["send", "talk", "nap", "sign"], "cancelled")
    events = run.events()
    assert events[-1]["unfinishedCommands"] == [f"{run.id}.send"]
    assert [event["stepId"] for event in events if event["type"] == "usage.reported"] == ["talk"]
    assert work_item(reviewer, asked)["outcome"] == "cancelled"
    assert script.disconnected.wait(10)


def test_so_does_a_deadline(owner, new_probe):
    query = new_probe()
    run = start(owner, "stuck", a=query.key)

    assert failure(run) == "RUN_TIMEOUT"
    assert steps(run) == {"look": "cancelled", "sign": "cancelled"}
