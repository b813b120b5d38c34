"""Who may do what. The services decide, so each answer is the same over REST and gRPC."""

import shutil
import threading
import uuid
from contextlib import ExitStack

import pytest
import yaml

from tests.gateway.rpcs import rpc_refusal
from tests.support.api import TERMINAL, Run, next_of, refusal
from tests.support.mesh import PROJECT
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

ROLES = {
    "everything": ["*", "*.*", "sys*", "*.read", "*.actors.manage"],
    "chats": ["*.chat"],
    "near-misses": ["probe", "probe.cha", "robe.chat", "probe.c.at", "Probe.*"],
    "auditor": ["system.runs.read"],
    "stopper": ["system.runs.cancel"],
    "manager": ["system.actors.manage"],
    "system": ["system.*"],
}
OVER_GRPC = {
    200: None,
    403: ("PERMISSION_DENIED", "FORBIDDEN"),
    404: ("NOT_FOUND", "NOT_FOUND"),
}


@pytest.fixture(scope="module")
def mesh(new_mesh, tmp_path_factory):
    project = shutil.copytree(PROJECT, tmp_path_factory.mktemp("access") / "project")
    config = yaml.safe_load((project / "backstay.yaml").read_text())
    config["roles"] |= ROLES
    (project / "backstay.yaml").write_text(yaml.safe_dump(config))
    with new_mesh(project, BACKSTAY_STREAM_HEARTBEAT_SECONDS=0.2) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


@pytest.fixture
def actor(mesh):
    with ExitStack() as stack:
        yield lambda *roles, **where: stack.enter_context(mesh.admin.new_actor(*roles, **where))


@pytest.fixture
def held_run(model):
    """Starts a run whose model says nothing until the test ends."""
    gate = threading.Event()
    yield lambda api: api.start(model.script(says("Late.", after=gate)).tag)
    gate.set()


def verdict(mesh, api, response, rpc, **fields):
    """200, 403 or 404, once the RPC has answered as REST did."""
    status = 200 if response.is_success else response.status_code
    assert rpc_refusal(mesh, api.token, rpc, **fields) == OVER_GRPC[status]
    return status


def starting(mesh, api, operation="probe.chat", session_id=None):
    response = api.submit("Hello.", operation, sessionId=session_id)
    fields = {"operation_key": operation, "session_id": session_id}
    fields |= {"input_json": b'{"message": "Hello."}', "idempotency_key": uuid.uuid4().hex}
    return verdict(mesh, api, response, "CreateRun", **fields)


def reading(mesh, api, run):
    """The one verdict on the state, the events and the result of a run that has ended."""
    parts = {"": "GetRun", "/events": "WatchRun", "/result": "GetRunResult"}
    (status,) = {
        verdict(mesh, api, api.get(run.path + part), rpc, run_id=run.id)
        for part, rpc in parts.items()
    }
    return status


def cancelling(mesh, api, run):
    return verdict(mesh, api, api.post(f"{run.path}/cancel"), "CancelRun", run_id=run.id)


def creating(mesh, api, **fields):
    response = api.post("/api/admin/actors", json={"id": uuid.uuid4().hex, **fields})
    return verdict(mesh, api, response, "CreateActor", id=uuid.uuid4().hex, **fields)


def changing(mesh, api, target, *roles):
    response = api.patch(f"/api/admin/actors/{target.actor_id}", json={"roles": roles})
    return verdict(mesh, api, response, "UpdateActor", id=target.actor_id, roles=roles)


@pytest.mark.parametrize(
    ("roles", "chat", "hasty"),
    [
        ([], 403, 403),
        (["reviewer"], 403, 403),
        (["near-misses"], 403, 403),
        (["system"], 403, 403),
        (["talker"], 200, 403),
        (["chats"], 200, 403),
        (["reviewer", "member"], 200, 200),
        (["everything"], 200, 200),
        (["admin"], 200, 200),
    ],
    ids=str,
)
def test_an_operation_needs_a_role_whose_pattern_matches_it(mesh, actor, roles, chat, hasty):
    api = actor(*roles, tenant="acme")

    assert (starting(mesh, api), starting(mesh, api, "probe.hasty")) == (chat, hasty)


def test_a_refusal_names_the_permission_and_stores_nothing(mesh, actor):
    api = actor()

    assert "permission probe.chat" in api.submit("Hello.").json()["error"]["message"]
    assert mesh.sql("SELECT FROM session_store.sessions WHERE actor_id = $1", api.actor_id) == []


def test_a_tool_needs_its_own_permission(actor, model, new_probe):
    probe = new_probe(held=False)
    script = model.script(calls(("probe__look", probe.arguments)), says("I may not."))

    events = actor("talker").start(script.tag).events()

    assert next_of(events, "tool.completed")["errorCode"] == "TOOL_DENIED"
    assert probe.notes() == []


@pytest.mark.parametrize(
    ("role", "tenant", "read", "cancel"),
    [
        ("member", "acme", 404, 404),
        ("everything", "acme", 404, 404),
        ("manager", "acme", 404, 404),
        ("auditor", "acme", 200, 403),
        ("stopper", "acme", 404, 200),
        ("system", "acme", 200, 200),
        ("admin", "acme", 200, 200),
        ("admin", "other", 404, 404),
        ("admin", "default", 404, 404),
    ],
)
def test_another_actors_run(mesh, actor, held_run, role, tenant, read, cancel):
    run, other = held_run(actor("member", tenant="acme")), actor(role, tenant=tenant)

    assert cancelling(mesh, other, run) == cancel
    assert run.state()["status"] == ("cancelled" if cancel == 200 else "running")
    run.cancel()
    assert reading(mesh, other, run) == read


def test_a_hidden_run_answers_exactly_like_one_that_does_not_exist(actor, held_run):
    run, other = held_run(actor("member")), actor("member")

    def error(verb, path):
        return other.request(verb, path).json()["error"] | {"requestId": ""}

    parts = [("GET", ""), ("GET", "/result"), ("GET", "/events?after=999"), ("POST", "/cancel")]
    for verb, part in parts:
        assert error(verb, run.path + part) == error(verb, f"/api/agent/runs/{uuid.uuid4()}{part}")


def test_an_actor_without_roles_keeps_their_own_runs(mesh, actor, held_run):
    api = actor("member")
    run = held_run(api)

    mesh.admin.set_roles(api)

    assert (cancelling(mesh, api, run), reading(mesh, api, run)) == (200, 200)


@pytest.mark.parametrize(
    ("role", "tenant"), [("member", "acme"), ("admin", "acme"), ("admin", "b")]
)
def test_a_session_is_its_owners_alone(mesh, actor, held_run, role, tenant):
    run, other = held_run(actor("member", tenant="acme")), actor(role, tenant=tenant)

    assert starting(mesh, other, session_id=run.session_id) == 404
    interruption = other.submit("Stop.", sessionId=run.session_id, ifBusy="interrupt")
    assert refusal(interruption) == (404, "NOT_FOUND")
    assert run.state()["status"] == "running"


def test_an_idempotency_key_is_its_actors_alone(actor):
    first, second = (actor("member").start("Hello.", key="shared") for _ in range(2))

    assert first.id != second.id


def test_a_new_actor_works_at_once_in_every_service(actor):
    for _ in range(5):
        assert actor().get("/api/agent/memories").status_code == 200
        assert actor("member").start("Hello.").events()[-1]["type"] in TERMINAL


def test_each_grant_and_each_revocation_binds_the_very_next_admission(mesh, actor):
    api = actor()

    for _ in range(10):
        mesh.admin.set_roles(api, "member")
        assert starting(mesh, api) == 200
        mesh.admin.set_roles(api)
        assert starting(mesh, api) == 403


def test_a_revocation_binds_the_next_cancel_and_soon_ends_an_open_stream(mesh, actor, held_run):
    run, watcher = held_run(actor("member")), actor("system")

    with Run(watcher, run.created).stream() as events:
        assert next(events)["type"] == "run.started"
        mesh.admin.set_roles(watcher)

        assert cancelling(mesh, watcher, run) == 404
        assert list(events) == []
    eventually(lambda: watcher.get(run.path).status_code == 404)
    assert run.state()["status"] == "running"


@pytest.mark.parametrize(
    ("role", "tenant", "create", "change"),
    [
        ("member", "acme", 403, 403),
        ("everything", "acme", 403, 403),
        ("auditor", "acme", 403, 403),
        ("manager", "acme", 200, 200),
        ("system", "acme", 200, 200),
        ("manager", "default", 200, 200),
        ("manager", "other", 403, 404),
        ("admin", "other", 403, 404),
    ],
)
def test_who_manages_a_tenants_actors(mesh, actor, role, tenant, create, change):
    api, target = actor(role, tenant=tenant), actor(tenant="acme")

    assert creating(mesh, api, tenant="acme", roles=["member"]) == create
    assert changing(mesh, api, target, "member") == change
    assert starting(mesh, target) == (200 if change == 200 else 403)


def test_a_tenants_admin_cannot_reach_the_default_tenant(mesh, actor):
    api = actor("admin", tenant="acme")

    assert creating(mesh, api, tenant="default") == 403
    assert changing(mesh, api, mesh.admin, "admin") == 404


def test_only_an_admin_gives_or_takes_the_role_admin(mesh, actor):
    manager, admin = actor("manager"), actor("admin")

    assert creating(mesh, manager, roles=["admin"]) == 403
    assert changing(mesh, manager, manager, "manager", "admin") == 403
    assert changing(mesh, manager, admin, "member") == 403
    assert changing(mesh, manager, admin, "admin", "reviewer") == 200
    assert changing(mesh, admin, manager, "admin") == 200


def test_a_revocation_binds_a_managers_next_call(mesh, actor):
    manager = actor("manager")
    assert creating(mesh, manager) == 200

    mesh.admin.set_roles(manager)

    assert (creating(mesh, manager), changing(mesh, manager, manager, "manager")) == (403, 403)
