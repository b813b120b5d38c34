"""Runs that are ended from outside: by a cancel, or by their deadline."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.runs import answered, held_run, next_turn, outline
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually

NO_ANSWER = ("assistant", "(That turn ended before I had answered.)")
INTERRUPTED = "TOOL_INTERRUPTED: The run ended before this call finished. It changed nothing."
UNFINISHED = (
    "TOOL_OUTCOME_UNKNOWN: The run ended after this command had started. It may have taken effect."
)


def test_cancel_stops_the_model_request(member, model):
    run = held_run(member, model)

    assert run.cancel(reason="Changed my mind")["status"] == "cancelled"

    assert run.script.disconnected.wait(20)
    assert outline(run.events()) == [
        *("run.started", "output.delta step-1 One, ", "usage.reported step-1 unknown"),
        "run.cancelled Changed my mind",
    ]
    error = {"code": "RUN_CANCELLED", "message": "The run was cancelled.", "retryable": False}
    assert run.result() == {
        "runId": run.id,
        "status": "cancelled",
        "error": {**error, "requestId": run.id},
    }
    assert next_turn(run, model) == [("user", run.script.tag), NO_ANSWER]


def test_cancel_stops_a_request_that_has_had_no_answer_yet(member, model):
    script = model.script(says("Never", after=threading.Event()))
    run = member.start(script.tag)
    assert script.requested.wait(20)

    run.cancel()

    assert script.disconnected.wait(20)
    assert outline(run.events()) == [
        *("run.started", "usage.reported step-1 unknown", "run.cancelled")
    ]


def test_cancel_ends_the_wait_between_attempts(member, model):
    script = model.script(fails(429, headers={"retry-after": "50"}))
    run = member.start(script.tag)
    run.wait_for("usage.reported")

    run.cancel()

    assert outline(run.events()) == [
        *("run.started", "usage.reported step-1 unknown", "run.cancelled")
    ]
    assert next_turn(run, model) == [("user", script.tag), NO_ANSWER]


def test_cancel_stops_a_query_and_closes_every_call(member, model, new_probe):
    probe = new_probe()
    script = model.script(calls(("probe__look", probe.arguments), ("probe__echo", {"text": "a"})))
    run = member.start(script.tag)
    probe.wait_for("started")
    run.wait_for("tool.completed")

    run.cancel()

    probe.wait_for("started", "stopped")
    assert outline(run.events()) == [
        *("run.started", "usage.reported step-1"),
        *("tool.requested probe.look", "tool.requested probe.echo"),
        *("tool.completed probe.echo", "tool.completed probe.look TOOL_INTERRUPTED"),
        "run.cancelled",
    ]
    assert run.events()[-1]["unfinishedCommands"] == []
    assert next_turn(run, model) == [
        *(("user", script.tag), ("assistant", ["probe__look", "probe__echo"])),
        *(("tool", INTERRUPTED), ("tool", "a"), NO_ANSWER),
    ]


@pytest.mark.parametrize(
    ("operation", "ending"),
    [("probe.chat", "run.cancelled"), ("probe.hasty", "run.failed RUN_TIMEOUT")],
    ids=["cancel", "deadline"],
)
def test_a_started_command_is_listed_and_left_to_finish(
    mesh, member, model, new_probe, operation, ending
):
    command, query = new_probe(), new_probe()
    script = model.script(
        calls(("probe__notify", command.arguments), ("probe__look", query.arguments))
    )
    run = member.start(script.tag, operation)
    command.wait_for("started")
    query.wait_for("started")

    if ending == "run.cancelled":
        run.cancel()

    events = run.events()
    assert outline(events)[-3:] == [
        "tool.completed probe.notify TOOL_OUTCOME_UNKNOWN",
        "tool.completed probe.look TOOL_INTERRUPTED",
        ending,
    ]
    assert events[-1]["unfinishedCommands"] == [f"{run.id}.1.1"]
    query.wait_for("started", "stopped")  # So the ending has reached the tool host.
    assert next_turn(run, model)[2:] == [("tool", UNFINISHED), ("tool", INTERRUPTED), NO_ANSWER]

    command.let_go()

    command.wait_for("started", "finished")
    receipt = "SELECT 1 FROM session_store.commands WHERE run_id = $1 AND sealed_receipt NOTNULL"
    eventually(lambda: mesh.sql(receipt, run.id))
    assert run.events() == events


def test_cancelling_again_changes_nothing(member, model):
    run = held_run(member, model)

    with ThreadPoolExecutor(8) as pool:
        states = list(pool.map(lambda _: run.cancel(reason="first"), range(8)))

    assert [*states, run.cancel(reason="second")] == [run.state()] * 9
    assert outline(run.events())[-1] == "run.cancelled first"


def test_cancelling_a_completed_run_changes_nothing(member, model):
    run = member.start(model.script(says("Hi.")).tag)
    events = run.events()

    assert run.cancel()["status"] == "completed"

    assert run.events() == events
    assert run.result()["output"] == {"text": "Hi."}


def test_a_cancelled_queued_run_leaves_the_queue_and_the_history(member, model):
    first = held_run(member, model)
    dropped = member.start("Never sent", sessionId=first.session_id)
    script = model.script(says("C"))
    last = member.start(script.tag, sessionId=first.session_id)

    with dropped.stream() as events:
        dropped.cancel()
        assert outline(list(events)) == ["run.cancelled"]

    assert last.state()["blockedBy"] == first.id
    first.gate.set()
    assert outline(first.events()) == ["run.started", *answered("One, two.")]
    assert next_turn(first, model) == [
        *(("user", first.script.tag), ("assistant", "One, two.")),
        *(("user", script.tag), ("assistant", "C")),
    ]


def test_a_cancel_that_races_the_end_gives_one_ending_that_all_agree_on(member, model):
    def race(number):
        run = held_run(member, model)
        run.gate.set()
        for _ in range(number % 8):  # Gives the answer a varying head start.
            run.state()
        status = run.cancel()["status"]
        assert outline(run.events())[-1] == f"run.{status}"
        assert run.result()["status"] == status
        answer = ("assistant", "One, two.") if status == "completed" else NO_ANSWER
        assert next_turn(run, model) == [("user", run.script.tag), answer]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, range(32)))


def test_a_cancel_that_races_a_command_never_hides_that_it_ran(mesh, member, model, new_probe):
    def race(number):
        probe = new_probe(held=False)
        script = model.script(
            calls(("probe__notify", probe.arguments)), says("Never", after=threading.Event())
        )
        run = member.start(script.tag)
        for _ in range(number % 6):
            run.state()
        run.cancel()
        told = {text for role, text in next_turn(run, model) if role == "tool"}
        return run.id, probe, bool(told & {UNFINISHED, f"sent {probe.key}"})

    with ThreadPoolExecutor(4) as pool:
        raced = list(pool.map(race, range(24)))

    for _, probe, may_have_run in raced:
        probe.wait_for(*(("started", "finished") if may_have_run else ()))
    started = "SELECT run_id::text FROM session_store.commands WHERE run_id = ANY($1)"
    assert set(mesh.sql(started, [run_id for run_id, _, _ in raced])) == {
        (run_id,) for run_id, _, may_have_run in raced if may_have_run
    }


def test_a_deadline_stops_the_model_request_and_counts_from_the_runs_own_start(member, model):
    run = held_run(member, model, "probe.hasty")
    queued = member.start(model.script(says("B")).tag, "probe.hasty", sessionId=run.session_id)

    assert outline(run.events()) == [
        *("run.started", "output.delta step-1 One, ", "usage.reported step-1 unknown"),
        "run.failed RUN_TIMEOUT",
    ]

    assert run.script.disconnected.wait(20)
    assert run.result()["error"] == {
        "code": "RUN_TIMEOUT",
        "message": "The run did not end within 2 seconds.",
        "retryable": False,
        "requestId": run.id,
    }
    assert queued.result()["output"] == {"text": "B"}
