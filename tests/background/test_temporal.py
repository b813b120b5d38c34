"""Schedules, with Temporal's timers."""

import json

import pytest

from tests.background.test_schedules import EACH_SECOND, firing, listed, runs_of
from tests.support.api import Run
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def new_site(new_mesh, tmp_path, temporal):
    path = tmp_path / "project"
    (path / "modules").mkdir(parents=True)
    workflow = {
        "start": "done",
        "nodes": {"done": {"type": "final", "output": {"text": "input.message"}}},
    }
    module = {"module": "chores", "operations": {"note": {"workflow": workflow}}}
    (path / "modules" / "chores.yaml").write_text(json.dumps(module))

    def declare(**crons):
        usual = {"operation": "chores.note", "actor": "admin", "overlap": "allow"}
        usual["input"] = {"message": "m4rk3r"}
        schedules = {name: usual | {"cron": cron} for name, cron in crons.items()}
        (path / "next").write_text(json.dumps({"schedules": schedules}))
        (path / "next").replace(path / "backstay.yaml")

    def new(**variables):
        declare()
        mesh = new_mesh(path, BACKSTAY_RELOAD_SECONDS=0.2, **temporal.new_variables(), **variables)
        mesh.declare = declare
        return mesh

    return new


def test_temporals_timers_fire_a_schedule_and_follow_its_changes(new_site, temporal):
    with new_site(BACKSTAY_TICK_SCHEDULES="false") as site:
        name = f"backstay-schedule-{site.environment['BACKSTAY_TEMPORAL_TASK_QUEUE']}-often"

        def workflow(question):
            return temporal.ask(lambda client: question(client.get_workflow_handle(name)))

        site.declare(often="0 0 29 2 *")
        eventually(lambda: listed(site.admin))
        site.declare(often=EACH_SECOND)
        run = Run(site.admin, firing(site, "often", "started") | {"sessionId": ""})
        assert run.result()["output"] == {"text": "m4rk3r"}
        assert temporal.histories(run)
        eventually(lambda: len(runs_of(site, site.admin)) >= 3)
        site.declare()

        assert workflow(lambda handle: handle.result()) == "removed"
        events = workflow(lambda handle: handle.fetch_history()).events
        assert any(event.HasField("timer_fired_event_attributes") for event in events)
        assert not any(b"m4rk3r" in event.SerializeToString() for event in events)


def test_instants_fire_while_temporal_is_away_and_their_runs_wait(new_site, temporal):
    with new_site() as site:
        with temporal.away():
            site.declare(often=EACH_SECOND)
            eventually(lambda: len(runs_of(site, site.admin)) >= 3, seconds=60)
            site.declare()
            eventually(lambda: not listed(site.admin))

        for run_id in runs_of(site, site.admin):
            run = Run(site.admin, {"runId": run_id, "sessionId": ""})
            assert run.result()["output"] == {"text": "m4rk3r"}
