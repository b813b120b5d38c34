import asyncio
import json
import os
import signal
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from agent_server.background.schedules import Schedules
from backstay.admin.v1.background_pb2 import FIRING_OUTCOME_MISSED, FIRING_OUTCOME_STARTED
from backstay.shared.directory import Directory, RemoteDirectory
from backstay.shared.rpc.channel import connect
from tests.background.conftest import SERVICE_TOKEN
from tests.support.api import Run, answer, refusal
from tests.support.settings import caller_settings
from tests.support.waiting import eventually

EACH_SECOND = "* * * * * *"


@pytest.fixture
def declare(site, owner):
    """Gives the schedule's name, once it is in the current release."""

    def declare(**fields):
        name = f"schedule-{uuid.uuid4().hex}"
        usual = {"cron": EACH_SECOND, "operation": "chores.note", "actor": owner.actor_id}
        site.declare(**{name: usual | {"input": {"message": "Tick."}} | fields})
        eventually(lambda: name in listed(site.admin))
        return name

    yield declare
    site.declare()
    eventually(lambda: not listed(site.admin))


def listed(api):
    return {each["name"]: each for each in answer(api.get("/api/admin/schedules"))["schedules"]}


def firing(site, name, outcome):
    def last():
        found = listed(site.admin)[name].get("lastFiring", {})
        return found.get("outcome") == outcome and found

    return eventually(last)


def runs_of(site, actor):
    found = site.sql("SELECT id::text FROM session_store.runs WHERE actor_id = $1", actor.actor_id)
    return {run_id for (run_id,) in found}


def test_each_instant_fires_once_on_two_replicas_through_a_crash(site, owner, declare):
    name = declare(overlap="allow")
    first = firing(site, name, "started")
    assert Run(owner, first | {"sessionId": ""}).result()["output"] == {"text": "Tick."}

    os.kill(site.pid("agent-server"), signal.SIGKILL)
    eventually(lambda: len(runs_of(site, owner)) >= 5)
    site.admin.set_roles(owner)
    firing(site, name, "refused")

    audited = "SELECT run_id::text, facts FROM session_store.audit WHERE target = $1 AND code = ''"
    started = {run_id: json.loads(facts)["dueAt"] for run_id, facts in site.sql(audited, name)}
    assert set(started) == runs_of(site, owner)
    assert len(set(started.values())) == len(started)


def test_it_skips_while_its_last_run_is_open(site, owner, declare):
    name = declare(operation="chores.listen")

    skipped = firing(site, name, "skipped")
    assert runs_of(site, owner) == {skipped["runId"]}

    answer(owner.post(f"/api/agent/runs/{skipped['runId']}/cancel", json={}))
    eventually(lambda: len(runs_of(site, owner)) == 2)


def test_a_refusal_says_why_and_only_its_tenant_sees_it(site, owner, declare):
    site.admin.set_roles(owner)
    name = declare()

    refused = firing(site, name, "refused")
    assert (refused["errorCode"], runs_of(site, owner)) == ("FORBIDDEN", set())
    assert "chores.note" in refused["errorMessage"]
    assert refusal(owner.get("/api/admin/schedules")) == (403, "FORBIDDEN")
    with site.admin.new_actor("admin", tenant="elsewhere") as stranger:
        assert listed(stranger) == {}

    site.admin.set_roles(owner, "member")
    firing(site, name, "started")


def test_it_fires_only_for_an_actor_of_its_own_tenant(site, declare):
    with site.admin.new_actor("member", tenant="elsewhere") as stranger:
        name = declare(actor=stranger.actor_id)
        assert firing(site, name, "refused")["errorCode"] == "NOT_FOUND"
        assert runs_of(site, stranger) == set()

        firing(site, declare(actor=stranger.actor_id, tenant="elsewhere"), "started")


def test_firing_is_a_function_of_the_schedule_and_the_instant(site, owner, declare):
    name = declare(cron="0 0 29 2 *", timezone="Asia/Tokyo", catch_up_seconds=60)
    schedule = listed(site.admin)[name]
    assert schedule["nextAt"].endswith("-02-28T15:00:00Z")
    assert "lastFiring" not in schedule
    now = datetime.now(UTC).replace(microsecond=0)

    async def fire(*instants):
        settings = caller_settings(SERVICE_TOKEN)
        async with connect(site.address("session-store"), settings) as store:
            schedules = Schedules(store, Directory(RemoteDirectory(store)))
            return await asyncio.gather(*(schedules.fire(name, each) for each in instants))

    (late,) = asyncio.run(fire(now - timedelta(minutes=5)))
    assert (late.outcome, runs_of(site, owner)) == (FIRING_OUTCOME_MISSED, set())

    firings = asyncio.run(fire(*[now] * 8))
    # As if its replica had died between admitting the run and recording that.
    site.sql("UPDATE session_store.schedules SET outcome = 'pending' WHERE name = $1", name)
    firings += asyncio.run(fire(now)) + asyncio.run(fire(now - timedelta(seconds=1)))
    (run_id,) = runs_of(site, owner)
    assert {(each.outcome, each.run_id) for each in firings} == {(FIRING_OUTCOME_STARTED, run_id)}
