import os
import signal
import threading
import time
from dataclasses import replace

import pytest

from tests.engines.installs import stand_ins
from tests.engines.model import Say
from tests.engines.scenarios import RETOLD
from tests.engines.trial import are_gone, failure, new_trial, output
from tests.mesh.test_telemetry import monitor
from tests.support.api import answer
from tests.support.runs import outline
from tests.support.waiting import eventually
from tests.support.work_items import decide


def held(trial, **options):
    """A run whose model does not answer, and its processes, of which one has left its group."""
    before = trial.sandboxes()
    run = trial.start(Say("Never.", threading.Event()), message="FAULT spawn", **options)
    eventually(lambda: run.script.bodies, seconds=60)
    (tree,) = (tree for pid, tree in trial.sandboxes().items() if pid not in before)
    assert len(tree) == 4
    return run, tree


@pytest.mark.parametrize(
    ("fault", "code"),
    [("exit", "ENGINE_EXITED"), ("wrong", "ENGINE_PROTOCOL_ERROR"), ("refuse", "ENGINE_FAILED")],
)
def test_a_fault_fails_the_run_and_not_the_session(stand_in, fault, code):
    run = stand_in.start(message=f"FAULT {fault}")

    assert failure(run) == code
    assert "secret" not in str(run.events()) + stand_in.mesh.log.read_text()
    assert output(stand_in.start(Say("Well again."), after=run)) == "Well again."


def test_a_failed_start_is_explained_in_the_log(stand_in):
    run = stand_in.tell("Hello", "qwen")

    assert failure(run) == "ENGINE_START_FAILED"
    assert "status 3" in run.events()[-1]["error"]["message"]
    assert "No licence was found." in stand_in.mesh.log.read_text()


def test_unknown_frames_are_counted_and_skipped(stand_in):
    assert output(stand_in.start(Say("Done."), message="FAULT babble")) == "Done."

    counted = 'backstay_engine_unknown_frames_total{engine="cursor"} 4.0'
    assert counted in monitor(stand_in.mesh, "agent-server", "/metrics").text


def test_what_an_engine_does_without_asking_is_on_the_record(stand_in):
    events = stand_in.finish(stand_in.start(Say("Done."), message="FAULT read"))
    assert "tool.completed system.native_read" in outline(events)


def test_cancel_kills_a_process_that_has_left_its_group(stand_in):
    run, tree = held(stand_in)
    run.cancel()
    eventually(lambda: are_gone(tree))


def test_a_token_is_good_only_during_a_run(stand_in):
    stand_in.finish(stand_in.start(Say("Done."), message="FAULT linger"))
    for workspace in stand_in.files(""):
        (workspace / "go").touch()

    (left,) = eventually(lambda: stand_in.files("lingered-*"))
    assert left.name == "lingered-UNAUTHENTICATED-401"


@pytest.mark.parametrize("how", ["session", "actor"])
def test_a_process_and_its_files_go_with_their_session_or_actor(stand_in, how):
    def berth_of(trial):
        before, folders = set(trial.sandboxes()), set(trial.files(""))
        trial.finish(run := trial.start(Say("Done.")))
        (workspace,) = set(trial.files("")) - folders
        return run, {*trial.sandboxes()} - before, workspace.parent

    stand_in.finish(stand_in.start(Say("Done.")))  # The server makes its folder on first use.
    admin = stand_in.mesh.admin
    with admin.new_actor("member") as leaver:
        _, other_pids, other_folder = berth_of(stand_in)
        run, pids, folder = berth_of(replace(stand_in, member=leaver))
        if how == "session":
            answer(leaver.delete(f"/api/agent/sessions/{run.session_id}"))
        else:
            answer(admin.post(f"/api/admin/actors/{leaver.actor_id}/erase"), 202)

    eventually(lambda: are_gone(pids) and not folder.exists())
    assert other_folder.exists()
    assert not are_gone(other_pids)


def test_an_engine_that_stopped_waiting_is_told_how_its_call_ended(stand_in):
    run = stand_in.start(Say(" Sorry."), Say(" It is refunded."), message="FAULT impatient")
    asked = run.wait_for("approval.required")
    eventually(lambda: run.script.bodies)
    answer(decide(stand_in.reviewer, asked, "approved"))

    assert output(run).endswith("It is refunded.")
    assert "refunded 9" in run.script.bodies[1]


def test_runs_beyond_the_most_processes_wait_their_turn(stand_in):
    gate = threading.Event()
    runs = [stand_in.start(Say("Done.", gate)) for _ in range(4)]
    eventually(lambda: sum(bool(each.script.bodies) for each in runs) == 3)
    eventually(lambda: len(stand_in.sandboxes()) == 3)
    assert sum(bool(each.script.bodies) for each in runs) == 3
    gate.set()

    assert [output(each) for each in runs] == ["Done."] * 4


def test_a_full_context_that_cannot_be_compacted_is_started_afresh(stand_in):
    first = stand_in.start(Say("Noted."), message="Wind and rain all night. " * 16_000)
    stand_in.finish(first)
    second = stand_in.start(Say("Done."), after=first)
    stand_in.finish(second)

    assert RETOLD in second.script.bodies[0]
    assert len(second.script.bodies[0]) < len(first.script.bodies[0]) / 2


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folders = [stand_ins(tmp_path_factory.mktemp("bin"))]
    times = {"BACKSTAY_ENGINE_STALL_SECONDS": 4, "BACKSTAY_ENGINE_IDLE_SECONDS": 1}
    with new_trial(tmp_path_factory.mktemp("mesh"), folders, **times) as trial:
        trial.engine = "cursor"
        yield trial


@pytest.mark.slow
def test_a_silent_engine_has_stalled_unless_it_is_owed_something(own):
    gate = threading.Event()
    patient = own.start(Say("Done.", gate))
    eventually(lambda: patient.script.bodies)

    assert failure(own.start(message="FAULT stall")) == "ENGINE_STALLED"
    gate.set()
    assert output(patient) == "Done."


@pytest.mark.slow
def test_an_idle_process_is_reaped_with_its_files(own):
    first = own.start(Say("The word is halyard."))
    own.finish(first)
    eventually(lambda: not own.sandboxes() and not own.files(""))

    second = own.start(Say("Done."), after=first)
    own.finish(second)
    assert RETOLD in second.script.bodies[0]
    assert "halyard" in second.script.bodies[0]


@pytest.mark.slow
def test_a_turn_that_was_lost_with_its_server_is_not_repeated(own):
    first = own.start(Say("The word is halyard."))
    own.finish(first)
    eventually(lambda: not own.sandboxes())
    waiting = own.tell("/run ls", "mock")
    waiting.wait_for("approval.required")
    run, tree = held(own, after=first)
    folder = own.folder()

    own.mesh.restart("agent-server")
    eventually(lambda: are_gone(tree))
    assert (failure(run), failure(waiting)) == ("ENGINE_INTERRUPTED",) * 2
    assert waiting.wait_for("approval.resolved")["outcome"] == "cancelled"
    assert len(run.script.bodies + run.script.asides) == 1
    assert not folder.exists()
    following = own.start(Say("Done."), after=first)
    own.finish(following)
    assert "halyard" in following.script.bodies[0]


@pytest.mark.slow
def test_a_replica_that_is_stopped_lets_a_turn_end_and_another_takes_the_next(tmp_path):
    (tmp_path / "bin").mkdir()
    with new_trial(tmp_path, [stand_ins(tmp_path / "bin")], replicas=2) as trial:
        trial.engine, gate = "cursor", threading.Event()
        first = trial.start(Say("The word is halyard.", gate))
        eventually(lambda: first.script.bodies)
        (holder,) = (replica for replica in (0, 1) if trial.sandboxes(replica))
        os.kill(trial.mesh.pid("agent-server", holder), signal.SIGTERM)
        stopped = time.monotonic()
        eventually(lambda: time.monotonic() > stopped + 1)  # Other runs would have moved by now.
        gate.set()
        assert output(first) == "The word is halyard."

        second = trial.start(Say("Done."), after=first)
        trial.finish(second)
        assert "halyard" in second.script.bodies[0]
