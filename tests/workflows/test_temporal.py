"""What only Temporal's backend has to show. The behaviour tests run on it too."""

import shutil
import signal
import subprocess
from datetime import datetime, timedelta

import pytest
from temporalio.api.enums.v1 import EventType

from tests.support.api import answer
from tests.support.scripted_model import says
from tests.support.waiting import eventually
from tests.support.work_items import decide
from tests.workflows.watching import failure, seen, send, start, steps, value, wait_until_idle

MARKER = "m4rk3r"


@pytest.fixture(scope="module")
def driven(new_flows, temporal):
    with new_flows(temporal) as mesh:
        yield mesh


def kinds(temporal, run):
    events = [event for history in temporal.histories(run) for event in history]
    return [EventType.Name(event.event_type).removeprefix("EVENT_TYPE_") for event in events]


def performed(temporal, run):
    scheduled = (
        event.user_metadata.summary.data.decode().strip('"')
        for history in temporal.histories(run)
        for event in history
        if event.activity_task_scheduled_event_attributes.activity_type.name == "perform"
    )
    return set(scheduled)


def closes(temporal, run, status):
    eventually(lambda: temporal.status(run) == status, seconds=90)


def test_nodes_are_activities_and_the_history_holds_no_text(driven, temporal, model):
    api, script = driven.admin.new_actor("member"), model.script(says(MARKER))
    said = start(api, "say", a=f"{script.tag} {MARKER}")
    heard, asked = start(api, "patient"), start(api, "question", a=MARKER)
    broken = start(api, "until", time=MARKER)
    heard.wait_for("node.waiting")
    eventually(lambda: "TIMER_FIRED" in kinds(temporal, heard), seconds=60)
    answer(send(heard, "go", MARKER))
    answer(decide(driven.admin, heard.wait_for("approval.required"), "approved"))
    answer(decide(api, asked.wait_for("question.asked"), "rejected", reason=MARKER))

    assert (value(said), value(heard)) == (MARKER, [MARKER, "admin"])
    assert (failure(asked), failure(broken)) == ("APPROVAL_REJECTED", "EXPRESSION_FAILED")
    for run in (said, heard, asked, broken):
        closes(temporal, run, run.result()["status"].upper())
        assert performed(temporal, run) == set(steps(run))
        (history,) = temporal.histories(run)
        stored = b"".join(event.SerializeToString() for event in history)
        assert run.id.encode() in stored
        for text in (MARKER, "Be brief", "input.time", "was rejected", "RFC 3339", "reviewer"):
            assert text.encode() not in stored
    assert kinds(temporal, heard).count("WORKFLOW_EXECUTION_SIGNALED") > 1
    api.close()


def test_the_store_leaves_a_wait_to_temporals_timer(driven):
    run = start(driven.admin, "signals")
    due = datetime.fromisoformat(run.wait_for("node.waiting")["until"])
    alarm = "SELECT wake_at FROM session_store.runs WHERE id = $1"

    eventually(lambda: driven.sql(alarm, run.id) == [(due + timedelta(seconds=10),)], seconds=60)
    run.cancel()


@pytest.mark.slow
def test_a_long_run_continues_as_new(driven, temporal):
    run = start(driven.admin, "count")

    assert value(run) == 250
    closes(temporal, run, "COMPLETED")
    assert len(temporal.histories(run)) > 1
    assert max(map(len, temporal.histories(run))) < 2100


@pytest.mark.slow
def test_a_waiting_runs_cancel_closes_its_workflow(driven, temporal):
    run = start(driven.admin, "signals")
    wait_until_idle(run)
    run.cancel()

    eventually(lambda: temporal.status(run) == "COMPLETED", seconds=90)
    assert temporal.of(run, lambda handle: handle.result()) == "cancelled"


@pytest.mark.slow
def test_a_workflow_that_is_terminated_begins_again_from_the_log(driven, temporal, new_probe):
    first, second = new_probe(), new_probe(held=False)
    run = start(driven.admin, "two_steps", a=first.key, b=second.key)
    first.wait_for("started")
    temporal.of(run, lambda handle: handle.terminate())
    first.let_go()

    assert set(steps(run).values()) == {"completed"}
    assert [first.notes(), second.notes()] == [["started", "finished"]] * 2
    assert len(performed(temporal, run)) == len(steps(run)) - 1


@pytest.mark.slow
def test_a_retried_activity_repeats_no_command(driven, temporal, new_probe):
    letter = new_probe()
    run = start(driven.admin, "letter", key=letter.key)
    letter.wait_for("started")

    def open_activities():
        return temporal.of(run, lambda handle: handle.describe()).raw_description.pending_activities

    (activity,) = (each for each in open_activities() if each.activity_type.name == "perform")
    temporal.ask(
        lambda client: client.get_async_activity_handle(
            workflow_id=f"backstay-run-{run.id}", run_id=None, activity_id=activity.activity_id
        ).fail(RuntimeError())
    )
    eventually(
        lambda: any(
            each.attempt == 2 and each.last_started_time.seconds for each in open_activities()
        ),
        60,
    )
    letter.let_go()

    assert set(steps(run).values()) == {"completed"}
    assert letter.notes() == ["started", "finished"]


@pytest.mark.slow
def test_an_outage_loses_nothing_and_stops_the_clock(driven, temporal, model, new_probe):
    api, first, second = driven.admin, new_probe(), new_probe(held=False)
    working, waiting = start(api, "two_steps", a=first.key, b=second.key), start(api, "signals")
    first.wait_for("started")
    wait_until_idle(waiting)

    with temporal.away():
        first.let_go()
        for number in (1, 2):
            answer(send(waiting, "go", {"n": number}))
        eventually(lambda: working.state()["status"] == "waiting", seconds=60)
        driven.restart("agent-server")
        eventually(lambda: api.get(working.path).is_success, seconds=60)
        new, doomed = start(api, "values"), start(api, "values")
        wait_until_idle(new)
        doomed.cancel()
        assert api.start(model.script(says("Hi")).tag).result()["output"] == {"text": "Hi"}
        deadlines = "SELECT deadline FROM session_store.runs WHERE id = $1"
        eventually(lambda: driven.sql(deadlines, new.id) == [(None,)])
        assert second.notes() == []

    assert (value(waiting), value(new), steps(doomed)) == ([1, 2], ["12", "12"], {})
    assert set(steps(working).values()) == {"completed"}
    assert [first.notes(), second.notes()] == [["started", "finished"]] * 2


@pytest.mark.slow
def test_another_replica_takes_a_run_over(new_flows, temporal, new_probe):
    letters = [new_probe() for _ in range(4)]
    with new_flows(temporal, replicas=2) as mesh:
        runs = [start(mesh.admin, "letter", key=letter.key) for letter in letters]
        for letter in letters:
            letter.wait_for("started")
        mesh.restart("agent-server", 0)
        mesh.restart("agent-server", 1, signal.SIGTERM)
        for letter in letters:
            letter.let_go()
        eventually(lambda: mesh.admin.get(runs[0].path).is_success, seconds=60)

        assert all(set(steps(run).values()) == {"completed"} for run in runs)
        assert all(seen(run, "run.resumed") for run in runs)
    assert [letter.notes() for letter in letters] == [["started", "finished"]] * 4


@pytest.mark.slow
def test_open_runs_follow_a_switch_of_backend_either_way(new_flows, temporal):
    mesh = new_flows(temporal)
    with mesh:
        leaving = start(mesh.admin, "signals")
        answer(send(leaving, "go", {"n": 1}))
        seen(leaving, "node.waiting", 2)

    address = mesh.environment.pop("BACKSTAY_TEMPORAL_ADDRESS")
    with mesh:
        leaving.api, coming = mesh.admin, start(mesh.admin, "signals")
        answer(send(leaving, "go", {"n": 2}))
        answer(send(coming, "go", {"n": 3}))
        assert value(leaving) == [1, 2]
        seen(coming, "node.waiting", 2)

    mesh.environment["BACKSTAY_TEMPORAL_ADDRESS"] = address
    with mesh:
        coming.api = mesh.admin
        answer(send(coming, "go", {"n": 4}))
        assert value(coming) == [3, 4]
        assert performed(temporal, coming) == {"two", "done"}
        closes(temporal, leaving, "COMPLETED")


@pytest.mark.slow
def test_an_open_workflow_goes_back_with_a_restored_database(new_flows, temporal, tmp_path):
    mesh = new_flows(temporal)
    with mesh:
        run = start(mesh.admin, "three_signals")
        wait_until_idle(run)
    subprocess.run(["cp", "-a", mesh.data_dir, tmp_path / "backup"], check=True)
    with mesh:
        run.api = mesh.admin
        for number in (1, 2):
            answer(send(run, "go", number))
            seen(run, "node.waiting", number + 1)
            wait_until_idle(run)
    shutil.rmtree(mesh.data_dir)
    (tmp_path / "backup").rename(mesh.data_dir)

    with mesh:
        run.api = mesh.admin
        for number in (4, 5, 6):
            answer(send(run, "go", number))

        assert value(run) == [4, 5, 6]
