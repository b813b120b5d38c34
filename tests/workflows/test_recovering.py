"""Real processes are killed, and no side effect is repeated."""

import asyncio
import os
import signal
from contextlib import suppress

import asyncpg
import pytest

from tests.support.api import Api, answer
from tests.support.scripted_model import says
from tests.support.waiting import eventually
from tests.support.work_items import decide
from tests.workflows.watching import children, seen, send, start, states, steps, team, value

# Each commit with a node's start or end in it waits for whoever holds the lock.
_GATE = """
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NEW; END';
CREATE TRIGGER gate BEFORE INSERT ON session_store.events
    FOR EACH ROW WHEN (NEW.kind IN ('node_started', 'node_ended')) EXECUTE FUNCTION gate();
SELECT pg_advisory_lock(7);
"""
_AT_THE_GATE = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted"
_ENDED = "SELECT ended_at FROM session_store.runs WHERE id = $1"


async def kill_around_each_boundary(mesh, begin):
    """The agent server dies at every such commit, which is lost the first time and then kept."""
    database, kills = await asyncpg.connect(mesh.info["databaseUrl"]), 0
    await database.execute(_GATE)
    run = begin()
    async with asyncio.timeout(900):
        while not await database.fetchval(_ENDED, run.id):
            if writer := await database.fetchval(_AT_THE_GATE):
                os.kill(mesh.pid("agent-server"), signal.SIGKILL)
                kills += 1
                if kills % 2:
                    await database.execute("SELECT pg_terminate_backend($1, 5000)", writer)
                else:
                    await database.execute("SELECT pg_advisory_unlock(7), pg_advisory_lock(7)")
            await asyncio.sleep(0.01)
    await database.close()
    return run, kills


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_kill_on_either_side_of_every_node_boundary(new_backend, model, new_probe):
    letters = {name: new_probe(held=False) for name in "abcd"}
    keys = {name: probe.key for name, probe in letters.items()}
    script = model.script(*[says("Hi")] * 5)
    with new_backend() as mesh:
        run, kills = asyncio.run(
            kill_around_each_boundary(
                mesh, lambda: start(mesh.admin, "gauntlet", tag=script.tag, **keys)
            )
        )
        eventually(lambda: mesh.admin.get(run.path).is_success, seconds=60)
        text, artifact_id = value(run)
        artifacts = answer(mesh.admin.get("/api/artifacts"))["artifacts"]
        assert set(steps(run).values()) == {"completed"}

    assert kills >= 2 * 7
    assert text == "Hi"
    assert [each["artifactId"] for each in artifacts] == [artifact_id]
    assert [probe.notes() for probe in letters.values()] == [["started", "finished"]] * 4


@pytest.mark.slow
def test_waits_outlive_a_restart_of_everything(new_backend):
    mesh = new_backend()
    with mesh:
        with mesh.admin.new_actor("member") as owner:
            run = start(owner, "patient")
            seen(run, "node.waiting", 3)
            asked = run.wait_for("approval.required")
        for pids in mesh.info["pids"].values():
            with suppress(ProcessLookupError):
                os.kill(pids[0], signal.SIGKILL)
        if mesh.temporal:
            mesh.temporal.kill()
            mesh.temporal.start()

    with mesh, Api(mesh.url, owner.token, owner.actor_id) as run.api:
        assert run.wait_for("node.ended")["stepId"] == "nap"
        assert [states(run)[name] for name in ("hear", "sign")] == ["waiting"] * 2
        answer(send(run, "go", "now"))
        answer(decide(mesh.admin, asked, "approved"))

        assert value(run) == ["now", "admin"]


@pytest.mark.slow
def test_a_lost_command_goes_to_a_person_whatever_the_policy(new_backend, new_probe):
    letter = new_probe()
    with new_backend() as mesh:
        run = start(mesh.admin, "letter", key=letter.key)
        letter.wait_for("started")
        mesh.restart("tool-host")
        unknown = run.wait_for("tool.outcome-unknown")
        assert states(run)["send"] == "waiting"
        answer(decide(mesh.admin, unknown, "happened", result={"letter": 7}))

        assert value(run) == {"letter": 7}
    assert letter.notes() == ["started"]


@pytest.mark.slow
def test_a_child_starts_once_however_often_its_parent_dies(new_backend, new_probe):
    letter = new_probe(held=False)
    with new_backend() as mesh:
        run, kills = asyncio.run(
            kill_around_each_boundary(mesh, lambda: team(mesh.admin, "letters", items=[letter.key]))
        )
        eventually(lambda: mesh.admin.get(run.path).is_success, seconds=60)
        assert (value(run), len(children(run))) == ([{"value": True}], 1)
    assert kills >= 2 * 4
    assert letter.notes() == ["started", "finished"]


@pytest.mark.slow
def test_two_stores_lose_no_childs_end_and_overspend_nothing(new_backend, model):
    scripts = [model.script(*[says("Hi")] * 20) for _ in range(10)]
    with new_backend(replicas=2) as mesh:
        runs = [team(mesh.admin, "three_attempts", items=[each.tag] * 20) for each in scripts]
        assert [sum(each["value"] for each in value(run)) for run in runs] == [3] * 10
        assert [record for record in mesh.log_records() if record["level"] == "error"] == []
    assert [len(each.requests) for each in scripts] == [3] * 10
