"""Managing the directory: by whom, how far, and through what."""

import json
import uuid

import pytest

from tests.cli.commands import backstay, complaint, output
from tests.gateway.rpcs import call
from tests.identity.conftest import ORIGIN
from tests.support.api import answer, refusal

FORBIDDEN, NOT_FOUND = (403, "FORBIDDEN"), (404, "NOT_FOUND")


def send(api, verb, path, body=None):
    return api.request(verb, f"/api/admin/{path}", json=body)


def test_a_patch_leaves_what_it_does_not_name(mesh, member):
    path, subject = f"actors/{member.actor_id}", uuid.uuid4().hex
    expected = answer(send(mesh.admin, "GET", path))
    changes = [{"scopes": ["a"]}, {"oidcSubject": subject}, {"disabled": True}, {"roles": []}]

    for change in [*changes, {"scopes": []}, {"disabled": False}]:
        expected |= change
        assert answer(send(mesh.admin, "PATCH", path, change)) == expected
        assert answer(send(mesh.admin, "GET", path)) == expected
    assert "oidcSubject" not in answer(send(mesh.admin, "PATCH", path, {"oidcSubject": ""}))
    assert refusal(send(mesh.admin, "PATCH", path, {})) == (400, "INVALID_INPUT")


def test_over_grpc_no_mask_means_what_is_set_or_else_the_roles(mesh, member):
    def update(**fields):
        actor = call(mesh, mesh.admin.token, "UpdateActor", id=member.actor_id, **fields).actor
        return actor.roles, actor.scopes

    assert update(scopes=["a"]) == (["member"], ["a"])
    assert update(roles=[]) == ([], ["a"])


def test_a_tenants_admin_reaches_no_other_tenant(mesh, root, tenant, holder):
    victim = holder("probe.*")
    root.set_entitlement(tenant, "gold")
    (key,) = root.list_api_keys(victim.actor_id)

    def attempts(tenant, actor):
        return [
            ("GET", f"actors?tenant={tenant}"),
            ("GET", f"actors/{actor}"),
            ("PATCH", f"actors/{actor}", {"disabled": True}),
            ("GET", f"actors/{actor}/keys"),
            ("POST", f"actors/{actor}/keys"),
            ("DELETE", f"actors/{actor}/keys/{key.key_id}"),
            ("GET", f"tenants/{tenant}"),
            ("PATCH", f"tenants/{tenant}", {"disabled": True}),
            ("GET", f"tenants/{tenant}/roles"),
            ("PUT", f"tenants/{tenant}/roles/new", {"permissions": []}),
            ("DELETE", f"tenants/{tenant}/roles/{actor}"),
            ("GET", f"features?tenant={tenant}"),
            ("PUT", "features/probe", {"enabled": False, "tenant": tenant}),
            ("GET", f"tenants/{tenant}/entitlements"),
            ("PUT", f"tenants/{tenant}/entitlements/gold"),
            ("DELETE", f"tenants/{tenant}/entitlements/gold"),
        ]

    with mesh.admin.new_actor("admin", tenant=f"other-{tenant}") as other:
        real, unreal = attempts(tenant, victim.actor_id), attempts("*", "nobody")
        for pair in zip(real, unreal, strict=True):
            hidden, missing = (send(other, *each) for each in pair)
            assert refusal(hidden) == NOT_FOUND
            assert hidden.json()["error"]["message"] == missing.json()["error"]["message"]
            assert refusal(send(victim, *pair[0])) == FORBIDDEN
        assert [each["id"] for each in answer(send(other, "GET", "actors"))["actors"]] == [
            other.actor_id
        ]
        assert len(answer(send(other, "GET", "tenants"))["tenants"]) == 1
        borrowed = send(other, "PATCH", f"actors/{other.actor_id}", {"roles": [victim.actor_id]})
        assert refusal(borrowed) == (400, "INVALID_INPUT")
    assert victim.submit("Hello.").status_code == 202


def test_what_only_the_operator_does(mesh, tenant):
    with mesh.admin.new_actor("admin", tenant=tenant) as admin:
        for attempt in [
            ("POST", "tenants", {"id": f"new-{tenant}"}),
            ("PUT", f"tenants/{tenant}/entitlements/gold"),
            ("DELETE", f"tenants/{tenant}/entitlements/gold"),
            ("PUT", "features/unused", {"enabled": True}),
            ("POST", "actors", {"id": f"a-{tenant}", "oidcSubject": f"a-{tenant}"}),
            ("PATCH", f"actors/{admin.actor_id}", {"oidcSubject": tenant}),
            ("PATCH", f"tenants/{tenant}", {"disabled": True}),
        ]:
            assert refusal(send(admin, *attempt)) == FORBIDDEN
            assert send(mesh.admin, *attempt).is_success


def test_a_role_holds_only_what_its_author_does(root, tenant, holder):
    author = holder("system.roles.manage", "probe.*")
    root.set_role(tenant, "strong", ["*"])

    def define(*permissions, name="own"):
        body = {"permissions": permissions}
        return send(author, "PUT", f"tenants/{tenant}/roles/{name}", body).status_code

    assert define("probe.chat", "probe.l*", "probe.*", "system.roles.manage") == 200
    for pattern in ("*", "p*", "*.chat", "vault.chat", "system.*", "system.roles.*"):
        assert define(pattern) == define(pattern, name=author.actor_id) == 403
    assert define(name="strong") == 403
    assert refusal(send(author, "DELETE", f"tenants/{tenant}/roles/strong")) == FORBIDDEN
    assert define(name="admin") == define(name="reviewer") == 409
    assert define("probe. x") == define(name="-") == 400
    owners = {role.name: role.tenant for role in root.list_roles(tenant, page_size=2)}
    assert owners.items() >= {"admin": None, "member": None, "own": tenant}.items()


def test_a_manager_cannot_become_an_admin_or_shut_one_out(mesh, root, holder, member):
    manager = holder("system.actors.manage", "system.keys.manage", tenant="default")
    with mesh.admin.new_actor("admin") as admin:
        for target, allowed in ((admin, False), (member, True)):
            path = f"actors/{target.actor_id}"
            (key,) = root.list_api_keys(target.actor_id)
            for attempt in [
                ("POST", f"{path}/keys"),
                ("DELETE", f"{path}/keys/{key.key_id}"),
                ("PATCH", path, {"oidcSubject": target.actor_id}),
                ("PATCH", path, {"disabled": True}),
            ]:
                response = send(manager, *attempt)
                assert response.is_success if allowed else refusal(response) == FORBIDDEN


def test_managing_actors_does_not_open_their_accounts(holder, member):
    manager, path = holder("system.actors.manage", tenant="default"), f"actors/{member.actor_id}"

    assert refusal(send(manager, "POST", f"{path}/keys")) == FORBIDDEN
    assert refusal(send(manager, "PATCH", path, {"oidcSubject": "mine"})) == FORBIDDEN


def test_each_change_is_audited_once(mesh, root, tenant):
    name = f"a-{tenant}"
    root.create_actor(name, tenant=tenant)
    root.revoke_api_key(name, root.create_api_key(name).key_id)
    for _ in range(2):
        root.update_actor(name, scopes=["a"])
        root.set_role(tenant, "clerk", ["probe.*"])
        root.set_feature("probe", enabled=False, tenant=tenant)
        root.set_entitlement(tenant, "gold")
        root.update_tenant(tenant, disabled=True)
    root.delete_role(tenant, "clerk")
    root.delete_entitlement(tenant, "gold")

    rows = mesh.sql(
        "SELECT action, target, facts FROM session_store.audit"
        " WHERE tenant = $1 AND actor_id = 'admin' ORDER BY at",
        tenant,
    )
    assert [row[0] for row in rows] == [
        *("tenant.create", "actor.create", "key.create", "key.revoke", "actor.update", "role.set"),
        *("feature.set", "entitlement.set", "tenant.update", "role.delete", "entitlement.delete"),
    ]
    assert rows[4] == ("actor.update", name, '{"scopes":["a"]}')


def test_a_directory_of_several_pages_arrives_whole(mesh, root, tenant):
    mesh.sql(
        """
        WITH next AS (
            UPDATE session_store.directory SET revision = revision + 4000 RETURNING revision
        ), actors AS (
            INSERT INTO session_store.actors (id, tenant, roles, revision)
            SELECT 'bulk-' || n, $1, '{}', revision - n FROM next, generate_series(0, 3999) AS n
            WHERE n % 4 <> 0
        )
        INSERT INTO session_store.tenants
        SELECT 'bulk-' || n, jsonb_build_object('id', 'bulk-' || n), revision - n
        FROM next, generate_series(0, 3999, 4) AS n
        """,
        tenant,
    )

    listed = [actor.id for actor in root.list_actors(tenant=tenant, page_size=100)]
    assert listed == sorted(f"bulk-{n}" for n in range(4000) if n % 4)
    assert sum(each.id.startswith("bulk-") for each in root.list_tenants(page_size=100)) == 1000


def test_the_commands(mesh, root, tenant):
    def run(line):
        return output(backstay(*line.split(), "--data-dir", mesh.data_dir))

    name = f"a-{tenant}"
    run(f"roles set {tenant} clerk probe.chat system.actors.manage")
    made = json.loads(run(f"actors create {name} --tenant {tenant} --roles clerk,member --json"))
    run(f"features set probe --off --tenant {tenant}")
    licence = run(f"entitlements set {tenant} gold --expires-at 2999-01-31T12:00+01:00")
    assert licence.split()[-2:] == ["gold", "2999-01-31T11:00:00+00:00"]
    assert [each.key for each in root.list_features(tenant=tenant) if not each.enabled] == ["probe"]

    remote = {"BACKSTAY_ADDRESS": mesh.address("agent-server"), "BACKSTAY_TOKEN": made["token"]}
    table = output(backstay("actors", "update", name, "--scopes", "a", **remote))
    assert table.splitlines()[1].split() == [name, tenant, "clerk,member", "a", "no", "-"]
    assert "system.keys.manage" in complaint(backstay("keys", "list", name, **remote))


@pytest.mark.parametrize(
    "origin", [ORIGIN, f"{ORIGIN}.example.org", "http://app.example.com", "null"]
)
def test_cors_is_an_allowlist(member, bearing, origin):
    asking = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, content-type, idempotency-key",
    }
    responses = [
        bearing("wrong").options("/api/agent/runs", headers=asking),
        bearing("wrong").get("/api/agent/memories", headers={"Origin": origin}),
        member.get(f"{member.start('Hello.').path}/events", headers={"Origin": origin}),
    ]

    assert responses[0].is_success == (origin == ORIGIN)
    for response in responses:
        allowed = response.headers.get("access-control-allow-origin")
        assert allowed == (origin if origin == ORIGIN else None)
        assert "access-control-allow-credentials" not in response.headers
