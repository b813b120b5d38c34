"""Lists of runs: whose they hold, their filters and their pages."""

import uuid

import pytest

from tests.support.api import answer, refusal
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually
from tests.support.work_items import is_parked

# Newer than the run that they are copied from, and of another operation.
COPIES = """
INSERT INTO session_store.runs
SELECT copy.* FROM session_store.runs AS run, generate_series(1, 10050) AS number,
    jsonb_populate_record(run, jsonb_build_object(
        'id', '7' || substr(run.id::text, 2, 23) || lpad(number::text, 12, '0'),
        'operation_key', 'probe.other',
        'idempotency_digest', sha256((run.id::text || number)::bytea),
        'expired_through', 0
    )) AS copy
WHERE run.id = $1
"""


@pytest.fixture
def tenant(mesh):
    name = f"tenant-{uuid.uuid4().hex}"
    with (
        mesh.admin.new_actor("admin", tenant=name) as admin,
        mesh.admin.new_actor("member", tenant=name) as one,
        mesh.admin.new_actor("member", tenant=name) as two,
    ):
        yield admin, one, two


def pages(api, **query):
    while True:
        page = answer(api.get("/api/agent/runs", params=query))
        yield [run["runId"] for run in page["runs"]]
        if "nextCursor" not in page:
            return
        query["cursor"] = page["nextCursor"]


def listed(api, **query):
    return [run_id for page in pages(api, **query) for run_id in page]


def completed(api, model):
    run = api.start(model.script(says("Hi.")).tag)
    run.events()
    return run


def test_members_list_their_own_and_readers_their_tenants(mesh, tenant, model):
    admin, one, two = tenant
    first, second, third = (completed(api, model).id for api in (one, two, one))

    assert list(pages(one, limit=1)) == [[third], [first]]
    assert listed(one, actorId=two.actor_id) == []
    assert list(pages(admin, limit=2)) == [[third, second], [first]]
    assert listed(admin, actorId=two.actor_id) == [second]
    assert listed(mesh.admin, actorId=two.actor_id) == []


def test_filters_and_deleted_sessions(tenant, model):
    _, one, _ = tenant
    kept, deleted = completed(one, model), completed(one, model)
    waiting = one.start(model.script(calls(("probe__refund", {"key": "k"}))).tag)
    waiting.wait_for("approval.required")
    one.delete(f"/api/agent/sessions/{deleted.session_id}").raise_for_status()

    assert listed(one, status="completed") == [kept.id]
    assert listed(one, status="awaiting-approval") == [waiting.id]
    assert listed(one, status="waiting") == listed(one, operationKey="probe.none") == []
    assert refusal(one.get("/api/agent/runs?status=asleep")) == (400, "INVALID_INPUT")


def test_a_page_stops_looking_and_the_next_goes_on(mesh, tenant, model):
    _, one, _ = tenant
    run = completed(one, model)
    mesh.sql(COPIES, run.id)

    assert list(pages(one, operationKey=run.state()["operationKey"])) == [[], [run.id]]


def test_runs_that_have_not_completed_are_found_without_a_look_at_the_others(mesh, tenant, model):
    admin, one, two = tenant
    failed = one.start(model.script(fails(400)).tag)
    failed.events()
    waiting = [
        api.start(model.script(calls(("probe__refund", {"key": "k"}))).tag) for api in (two, one)
    ]
    for run in waiting:
        run.wait_for("approval.required")
    eventually(lambda: all(is_parked(mesh, run) for run in waiting))
    mesh.sql(COPIES, completed(one, model).id)

    assert list(pages(admin, status="failed")) == [[failed.id]]
    assert list(pages(admin, status="awaiting-approval")) == [[waiting[1].id, waiting[0].id]]
    assert list(pages(two, status="awaiting-approval")) == [[waiting[0].id]]
    assert list(pages(one, status="running")) == [[]]
    assert listed(mesh.admin, status="awaiting-approval", actorId=two.actor_id) == []
