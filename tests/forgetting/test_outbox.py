"""The stored copies go, through crashes, and callers can see how far that has got."""

import httpx
import pytest

from backstay.client import Client
from backstay.shared.sources import ERASED_RESULT
from tests.forgetting.support import Desk, killed_before, outbox_stopped, wait_for_outbox
from tests.governance.test_privacy import dump, holds
from tests.support.api import answer, refusal
from tests.support.scripted_model import calls
from tests.support.waiting import eventually


def store_metrics(mesh):
    *_, port = (
        record["port"]
        for record in mesh.log_records()
        if (record["service"], record["message"]) == ("session-store", "monitoring")
    )
    return httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text


def test_a_store_that_is_killed_midway_finishes_the_job(desk, mesh):
    note = desk.write()
    first, second = desk.read(note), desk.read(note, tool="publish")
    receipt = "SELECT sealed_receipt FROM session_store.commands WHERE run_id = $1"
    ((before,),) = mesh.sql(receipt, second.id)

    stall = "UPDATE ON session_store.events", f"OLD.session_id = '{second.session_id}'"
    with killed_before(mesh, "session-store", *stall):
        invalidation = desk.forget(note)
        eventually(
            lambda: "tool_completed" not in desk.kinds_holding(note.marker, first.session_id)
        )
        assert "tool_completed" in desk.kinds_holding(note.marker, second.session_id)
        assert not desk.forget(note)["complete"]
        assert desk.shown(first) == set()
    assert desk.shown(second) == set()
    desk.wait_until_complete(invalidation)

    for run in (first, second):
        assert desk.kinds_holding(note.marker, run.session_id) == {"model_responded"}
        assert note.marker not in str(run.result().get("citations"))
    assert len(mesh.sql(receipt, second.id)[0][0]) < len(before)
    assert not holds(dump(mesh), note.marker)


def test_a_receipt_that_comes_after_its_run_has_ended_keeps_no_source(desk, mesh, new_probe):
    note, probe = desk.write(), new_probe()
    run = desk.start(calls(("desk__publish", {"note": note.id, "key": probe.key})))
    size = "SELECT length(sealed_receipt) FROM session_store.commands WHERE run_id = $1"
    eventually(lambda: mesh.sql(size, run.id))
    run.cancel()

    probe.let_go()

    eventually(lambda: mesh.sql(size, run.id) != [(None,)])
    assert mesh.sql(size, run.id)[0][0] < len(ERASED_RESULT) + len(note.marker)


def test_the_outbox_says_what_it_owes(desk, mesh, actor):
    def owed(api):
        queues = answer(api.get("/api/admin/outbox"))["queues"]
        return {each["service"]: each["pending"] for each in queues}

    wait_for_outbox(mesh.admin)
    with outbox_stopped(mesh):
        made = desk.forget(note := desk.write())

        assert (made["pendingDeliveries"], made["complete"]) == (2, False)
        assert desk.forget(note) == made
        assert owed(mesh.admin) == {"session-store": 1, "memory-service": 1}
        assert set(owed(actor("admin", tenant="elsewhere")).values()) == {0}
        gauge = 'backstay_outbox_pending{service="memory-service"} 1.0'
        eventually(lambda: gauge in store_metrics(mesh))
    desk.wait_until_complete(made)
    assert set(owed(mesh.admin).values()) == {0}


def test_which_runs_used_a_source(desk, mesh, model, actor, probe_dir):
    def users(api, **query):
        query = {"kind": "desk.note", "sourceId": note.id, **query}
        return answer(api.get("/api/agent/source-uses", params=query))

    note = desk.write()
    desk.write(note.id, "2")
    hooked = desk.turn(operation="desk.briefed", words=note.id)
    twice = desk.turn(calls(*[("desk__read", {"note": note.id, "version": "2"})] * 2))
    theirs = Desk(mesh, model, actor("member"), probe_dir).read(note)

    assert [(e["runId"], e["reasons"], e["versions"]) for e in users(desk.api)["uses"]] == [
        (twice.id, ["tool"], ["2"]),
        (hooked.id, ["prepare"], []),
    ]
    assert [each["runId"] for each in users(desk.api, version="2")["uses"]] == [twice.id]
    page = users(mesh.admin, limit=2)
    rest = users(mesh.admin, cursor=page["nextCursor"])
    assert [e["runId"] for e in page["uses"] + rest["uses"]] == [theirs.id, twice.id, hooked.id]
    assert "nextCursor" not in rest
    assert users(actor("admin", tenant="elsewhere"))["uses"] == []

    desk.wait_until_complete(desk.forget(note))
    assert [each["erased"] for each in users(mesh.admin)["uses"]] == [True] * 3


def test_another_tenants_invalidation_changes_nothing(desk, actor):
    run = desk.read(note := desk.write())
    body = {"kind": "desk.note", "sourceId": note.id}

    stranger = actor("keeper", tenant="elsewhere")
    desk.wait_until_complete(answer(stranger.post("/api/admin/sources/forget", json=body), 202))

    assert refusal(desk.api.post("/api/admin/sources/forget", json=body)) == (403, "FORBIDDEN")
    assert desk.shown(run) == {note.marker}
    assert "tool_completed" in desk.kinds_holding(note.marker, run.session_id)


def test_the_client(desk, mesh):
    run = desk.read(note := desk.write())

    with Client.local(mesh.data_dir) as client:
        revoked = client.revoke_source("desk.note", note.id, "admin")
        client.restore_source("desk.note", note.id, "admin")
        made = client.forget_source("desk.note", note.id, reason="expired")

        assert (revoked.reason, revoked.actor_id, made.reason) == ("revoked", "admin", "expired")
        eventually(lambda: client.get_invalidation(made.invalidation_id).complete)
        uses = client.list_source_uses("desk.note", note.id)
        assert [(use.run_id, use.erased) for use in uses] == [(run.id, True)]
        assert len(client.get_outbox()) == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "actor"},
        {"kind": "artifact"},
        {"sourceId": "x" * 201},
        {"sourceId": "a\0b"},
        {"version": ""},
        {"reason": "superseded"},
        {"reason": "revoked"},
    ],
    ids=lambda fields: str(fields)[:30],
)
def test_bad_input_is_refused(mesh, fields):
    body = {"kind": "desk.note", "sourceId": "a"} | fields
    response = mesh.admin.post("/api/admin/sources/forget", json=body)

    assert refusal(response) == (400, "INVALID_INPUT")
