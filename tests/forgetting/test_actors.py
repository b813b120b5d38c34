"""Erasing an actor."""

import json

from tests.artifacts.support import stored
from tests.cli.commands import backstay, complaint, output
from tests.forgetting.support import Desk, new_marker, outbox_stopped
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls

# Every table with a payload that is bound to an actor, and the condition that finds theirs.
THEIR_RUNS = "run_id IN (SELECT id FROM session_store.runs WHERE actor_id = $1)"
PAYLOADS = {
    "session_store.events": THEIR_RUNS,
    "session_store.commands": THEIR_RUNS,
    "session_store.work_items": "actor_id = $1",
    "session_store.uses": "actor_id = $1",
    "session_store.artifacts": "actor_id = $1 AND sealed IS NOT NULL",
    "session_store.api_keys": "actor_id = $1",
    "session_store.actors": "id = $1 AND oidc_subject IS NOT NULL",
    "memory_service.memories": "actor_id = $1",
}


def tables_holding(mesh, api):
    return {
        table
        for table, condition in PAYLOADS.items()
        if mesh.sql(f"SELECT FROM {table} WHERE {condition} LIMIT 1", api.actor_id)
    }


def live(desk):
    """Gives the actor one of everything. Returns the artifact's id."""
    api = desk.api
    run = desk.read(desk.write(), tool="publish")
    desk.fork(run)
    desk.start(calls(("desk__spend", {"text": new_marker()}))).wait_for("approval.required")
    memory = {"kind": "user-preference", "text": new_marker()}
    answer(api.post("/api/agent/memories", json=memory), 201)
    subject = {"oidcSubject": f"subject-of-{api.actor_id}"}
    answer(desk.mesh.admin.patch(f"/api/admin/actors/{api.actor_id}", json=subject))
    return stored(api)


def test_one_command_erases_an_actor_everywhere(desk, mesh, model, actor, probe_dir):
    api, fellow = desk.api, Desk(mesh, model, actor("member"), probe_dir)
    artifact_id = live(desk)
    live(fellow)
    assert tables_holding(mesh, api) == set(PAYLOADS)
    assert any(mesh.data_dir.rglob(artifact_id))

    command = "actors", "erase", api.actor_id, "--data-dir", mesh.data_dir, "--json"
    report = json.loads(output(backstay(*command)))

    assert (report["complete"], report["sourceId"]) == (True, api.actor_id)
    assert tables_holding(mesh, api) == set()
    assert not any(mesh.data_dir.rglob(artifact_id))
    assert tables_holding(mesh, fellow.api) == set(PAYLOADS)
    assert refusal(api.get("/api/agent/memories")) == (401, "UNAUTHENTICATED")
    assert (
        answer(mesh.admin.post(f"/api/admin/actors/{api.actor_id}/erase", json={}), 202) == report
    )


def test_an_erased_actor_is_shut_out_at_once_and_cannot_come_back(mesh, actor):
    api = actor("member", tenant="leavers")
    path = f"/api/admin/actors/{api.actor_id}"

    with outbox_stopped(mesh):
        assert not answer(mesh.admin.post(f"{path}/erase", json={}), 202)["complete"]

        assert refusal(api.submit("Hello.", "desk.chat")) == (401, "UNAUTHENTICATED")
    assert refusal(mesh.admin.patch(path, json={"disabled": False})) == (404, "NOT_FOUND")
    assert refusal(mesh.admin.post(f"{path}/keys", json={})) == (404, "NOT_FOUND")
    assert answer(mesh.admin.get("/api/admin/actors?tenant=leavers"))["actors"] == []
    again = mesh.admin.post("/api/admin/actors", json={"id": api.actor_id})
    assert refusal(again) == (409, "ALREADY_EXISTS")


def test_nobody_erases_themselves_or_the_first_admin(mesh, actor):
    admin = actor("admin")

    for actor_id in (admin.actor_id, "admin"):
        erasing = admin.post(f"/api/admin/actors/{actor_id}/erase", json={})
        assert refusal(erasing) == (403, "FORBIDDEN")
    told = complaint(backstay("actors", "erase", "nobody", "--data-dir", mesh.data_dir))
    assert "NOT_FOUND" in told
