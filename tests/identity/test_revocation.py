"""Whatever is taken away stops the next admission, model request and tool call."""

import threading
from datetime import UTC, datetime, timedelta

import pytest

from backstay.shared.limits import MAX_PARALLEL_TOOL_CALLS
from tests.support.api import next_of, refusal
from tests.support.runs import call_tools, tool_results
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually
from tests.support.work_items import decide, is_parked

# How each is taken, and the code with which an operation that needs it is then refused.
CODES = {
    "role": "FORBIDDEN",
    "role's definition": "FORBIDDEN",
    "scope": "FORBIDDEN",
    "feature": "OPERATION_DISABLED",
    "feature for all": "OPERATION_DISABLED",
    "entitlement": "LICENSE_NOT_ALLOWED",
    "actor": "FORBIDDEN",
    "tenant": "FORBIDDEN",
}
DISABLING = ("actor", "tenant")


@pytest.fixture
def user(root, tenant, holder):
    """They may use everything, until `user.lose` takes something away."""
    api = holder("vault.chat", "vault.scopes", "probe.look")
    name = api.actor_id

    def restore():
        root.set_role(tenant, "keeper", ["vault.*"])
        root.set_entitlement(tenant, "gold")
        root.update_actor(name, roles=[name, "keeper"], scopes=["region:eu"], disabled=False)
        root.update_tenant(tenant, disabled=False)
        for where in (tenant, None):
            root.set_feature("vault-tools", enabled=True, tenant=where)

    ways = {
        "role": lambda: root.update_actor(name, roles=[name]),
        "role's definition": lambda: root.delete_role(tenant, "keeper"),
        "scope": lambda: root.update_actor(name, scopes=["region:us"]),
        "feature": lambda: root.set_feature("vault-tools", enabled=False, tenant=tenant),
        "feature for all": lambda: root.set_feature("vault-tools", enabled=False),
        "entitlement": lambda: root.delete_entitlement(tenant, "gold"),
        "actor": lambda: root.update_actor(name, disabled=True),
        "tenant": lambda: root.update_tenant(tenant, disabled=True),
    }
    api.lose, api.restore = lambda what: ways[what](), restore
    restore()
    yield api
    root.set_feature("vault-tools", enabled=True)


def ending(mesh, run):
    """The events of a run whose actor may be unable to read it until it has ended."""
    ended = "SELECT FROM session_store.runs WHERE id = $1 AND ended_at IS NOT NULL"
    eventually(lambda: mesh.sql(ended, run.id))
    run.api.restore()
    return run.events()


def offered(request):
    return {tool["function"]["name"] for tool in request["tools"]}


def assert_stopped(events, what):
    if what in DISABLING:
        assert events[-1]["error"]["code"] == "FORBIDDEN"
    else:
        results = [event for event in events if event["type"] == "tool.completed"]
        assert results[-1]["errorCode"] == "TOOL_DENIED"
        assert events[-1]["type"] == "run.completed"


@pytest.mark.parametrize("what", CODES)
def test_the_very_next_admission(user, what):
    for _ in range(3):
        assert user.submit("Hello.", "vault.gated").status_code == 202
        user.lose(what)
        expected = (401, "UNAUTHENTICATED") if what in DISABLING else (403, CODES[what])
        assert refusal(user.submit("Hello.", "vault.gated")) == expected
        user.restore()


@pytest.mark.parametrize("tool", ["vault__read", "vault__write"])
@pytest.mark.parametrize("what", CODES)
def test_between_two_tool_calls(mesh, user, model, new_probe, what, tool):
    first, second, gate = new_probe(held=False), new_probe(held=False), threading.Event()
    script = model.script(
        calls((tool, first.arguments)), calls((tool, second.arguments), after=gate), says("Done.")
    )
    run = user.start(script.tag, "vault.chat")
    eventually(lambda: len(script.requests) == 2)

    user.lose(what)
    gate.set()

    assert_stopped(ending(mesh, run), what)
    assert (first.notes(), second.notes()) == (["started", "finished"], [])
    assert [tool in offered(request) for request in script.requests] == (
        [True, True] if what in DISABLING else [True, True, False]
    )


@pytest.mark.parametrize("what", [None, *(what for what in CODES if what != "tenant")])
def test_while_a_run_waits_for_approval(mesh, user, tenant, model, new_probe, what):
    probe = new_probe(held=False)
    script = model.script(calls(("vault__wipe", probe.arguments)), says("Done."))
    run = user.start(script.tag, "vault.chat")
    asked = run.wait_for("approval.required")
    eventually(lambda: is_parked(mesh, run))

    if what:
        user.lose(what)
    with mesh.admin.new_actor("reviewer", tenant=tenant) as reviewer:
        assert decide(reviewer, asked, "approved").is_success

    events = ending(mesh, run)
    assert probe.notes() == ([] if what else ["started", "finished"])
    if what:
        assert_stopped(events, what)


@pytest.mark.parametrize("what", CODES)
def test_the_next_model_request(mesh, user, model, new_probe, what):
    probe = new_probe()
    script = model.script(calls(("vault__write", probe.arguments)), says("Never."))
    run = user.start(script.tag, "vault.gated")
    probe.wait_for("started")

    user.lose(what)
    probe.let_go()

    events = ending(mesh, run)
    assert (events[-1]["error"]["code"], len(script.requests)) == (CODES[what], 1)
    assert "errorCode" not in next_of(events, "tool.completed")


def test_the_later_calls_of_one_step(user, model, new_probe):
    early, late = new_probe(), new_probe(held=False)
    wanted = [("vault__read", early.arguments)] * MAX_PARALLEL_TOOL_CALLS
    script = model.script(calls(*wanted, ("vault__read", late.arguments)), says("Done."))
    run = user.start(script.tag, "vault.chat")
    early.wait_for(*["started"] * MAX_PARALLEL_TOOL_CALLS)

    user.lose("feature")
    early.let_go()

    assert_stopped(run.events(), "feature")
    assert late.notes() == []


@pytest.mark.parametrize("what", ["role", "scope", "feature", "entitlement"])
def test_a_tool_out_of_reach_looks_like_an_unknown_one(user, model, what):
    user.lose(what)

    wanted = [("vault__read", {"wrong": 1}), ("vault__nothing", {"wrong": 1})]
    hidden, unknown = call_tools(user, model, *wanted, operation="vault.chat")

    assert hidden == unknown


def test_a_tool_gets_the_scopes_of_the_moment(root, user, model):
    gate, asking = threading.Event(), ("vault__scopes", {})
    script = model.script(calls(asking), calls(asking, after=gate), says("Done."))
    run = user.start(script.tag, "vault.chat")
    eventually(lambda: len(script.requests) == 2)

    root.update_actor(user.actor_id, scopes=["b", "a"])
    gate.set()

    run.events()
    assert tool_results(script.requests[2]) == ["region:eu", "a b"]


def test_a_feature_is_the_module_unless_named_and_off_for_all_wins(root, user, tenant, member):
    root.set_feature("vault", enabled=False, tenant=tenant)
    assert refusal(user.submit("Hello.", "vault.chat")) == (403, "OPERATION_DISABLED")
    assert user.submit("Hello.", "vault.gated").status_code == 202

    root.set_feature("probe", enabled=False, tenant=tenant)
    assert member.submit("In another tenant.").status_code == 202

    user.lose("feature for all")
    feature = root.set_feature("vault-tools", enabled=True, tenant=tenant)
    assert (feature.enabled, feature.off_for_all) == (False, True)
    assert refusal(user.submit("Hello.", "vault.gated")) == (403, "OPERATION_DISABLED")


def test_an_entitlement_runs_out(root, user, tenant):
    root.set_entitlement(tenant, "gold", expires_at=datetime.now(UTC) + timedelta(hours=1))
    assert user.submit("Hello.", "vault.gated").status_code == 202

    expiry = datetime.now(UTC) + timedelta(seconds=1)
    root.set_entitlement(tenant, "gold", expires_at=expiry)
    eventually(lambda: datetime.now(UTC) > expiry)

    assert refusal(user.submit("Hello.", "vault.gated")) == (403, "LICENSE_NOT_ALLOWED")
    assert [each.expires_at for each in root.list_entitlements(tenant)] == [expiry]


def test_an_admin_too_needs_the_scope_and_the_licence(root, mesh, tenant):
    with mesh.admin.new_actor("admin", tenant=tenant) as admin:
        assert "region:eu" in admin.submit("Hello.", "vault.gated").text
        root.update_actor(admin.actor_id, scopes=["region:eu"])
        assert refusal(admin.submit("Hello.", "vault.gated")) == (403, "LICENSE_NOT_ALLOWED")
