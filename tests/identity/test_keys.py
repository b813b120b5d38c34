"""API keys, and what ends them."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from backstay.shared.limits import MAX_KEYS_PER_ACTOR
from tests.support.api import Run, answer, next_of, refusal
from tests.support.runs import held_run
from tests.support.waiting import eventually

REFUSED = (401, "UNAUTHENTICATED")


def keys_of(api):
    return f"/api/admin/actors/{api.actor_id}/keys"


def test_a_key_is_shown_once_and_never_stored(mesh, member, bearing):
    body = {"name": "笔记本", "expiresAt": "2999-01-01T01:00:00+01:00"}
    made = answer(mesh.admin.post(keys_of(member), json=body), 201)

    assert bearing(made["token"]).get(member.start("Hello.").path).status_code == 200
    first, second = answer(mesh.admin.get(keys_of(member)))["keys"]
    assert first.keys() == {"keyId", "name", "createdAt"}
    assert second | {"createdAt": None} == {
        "keyId": made["keyId"],
        "name": "笔记本",
        "createdAt": None,
        "expiresAt": "2999-01-01T00:00:00Z",
    }
    for table in ("api_keys", "actors", "audit"):
        stored = str(mesh.sql(f"SELECT * FROM session_store.{table}"))
        assert member.actor_id in stored
        assert made["token"] not in stored


def test_a_revocation_binds_that_keys_very_next_write_and_no_other_key(
    root, member, bearing, model
):
    run = held_run(member, model)
    for attempt in (lambda api: api.submit("Hello."), lambda api: api.post(f"{run.path}/cancel")):
        for _ in range(5):
            key = root.create_api_key(member.actor_id)
            api = bearing(key.token)
            assert api.submit("Hello.").status_code == 202
            root.revoke_api_key(member.actor_id, key.key_id)
            assert refusal(attempt(api)) == REFUSED

    run.gate.set()
    assert run.result()["status"] == "completed"


def test_a_revoked_key_cannot_make_itself_a_successor(root, holder):
    manager = holder("system.keys.manage")
    assert manager.get(keys_of(manager)).is_success

    (key,) = root.list_api_keys(manager.actor_id)
    root.revoke_api_key(manager.actor_id, key.key_id)

    assert refusal(manager.post(keys_of(manager))) == REFUSED


@pytest.mark.parametrize("how", ["revoked", "expired", "disabled"])
def test_an_idle_stream_ends_before_its_heartbeat(root, member, bearing, model, how):
    run = held_run(member, model)
    expiry = datetime.now(UTC) + timedelta(seconds=2 if how == "expired" else 600)
    key = root.create_api_key(member.actor_id, expires_at=expiry)
    api = bearing(key.token)
    assert api.get("/api/agent/memories").is_success

    with api.stream("GET", f"{run.path}/events") as response:
        lines = response.iter_lines()
        assert "event: output.delta" in lines
        if how == "revoked":
            root.revoke_api_key(member.actor_id, key.key_id)
        elif how == "disabled":
            root.update_actor(member.actor_id, disabled=True)
        assert ": heartbeat" not in lines

    for path in (run.path, f"{run.path}/events", "/api/agent/memories"):
        eventually(lambda path=path: api.get(path).status_code == 401)
    run.gate.set()


def test_other_streams_stay_open(root, member, bearing, model):
    run, key = held_run(member, model), root.create_api_key(member.actor_id)

    with run.stream() as kept, Run(bearing(key.token), run.created).stream() as ended:
        root.revoke_api_key(member.actor_id, key.key_id)
        assert [event["type"] for event in ended] == ["run.started", "output.delta"]
        run.gate.set()
        assert next_of(kept, "run.completed")


def test_racing_writes_to_one_actor_lose_nothing(mesh, root, member, bearing):
    (first,) = root.list_api_keys(member.actor_id)
    with ThreadPoolExecutor(8) as threads:
        made = [threads.submit(root.create_api_key, member.actor_id) for _ in range(4)]
        others = [
            threads.submit(root.revoke_api_key, member.actor_id, first.key_id),
            threads.submit(root.update_actor, member.actor_id, scopes=["a"]),
        ]
        made += [threads.submit(root.create_api_key, member.actor_id) for _ in range(4)]

    assert [each.exception() for each in others] == [None, None]
    listed = {key.key_id for key in root.list_api_keys(member.actor_id, page_size=3)}
    assert listed == {each.result().key_id for each in made}
    assert root.get_actor(member.actor_id).scopes == ("a",)


@pytest.mark.parametrize(
    "body",
    [
        {"expiresAt": "2001-01-01T00:00:00Z"},
        {"expiresAt": "0001-01-01T00:00:00+05:00"},
        {"expiresAt": "9999-12-31T23:59:59-05:00"},
        {"expiresAt": "soon"},
        {"name": "a\0"},
        {"name": "a" * 101},
    ],
    ids=str,
)
def test_a_bad_key_is_refused(mesh, member, body):
    assert refusal(mesh.admin.post(keys_of(member), json=body)) == (400, "INVALID_INPUT")


def test_an_actor_has_only_so_many(mesh, member):
    statuses = [mesh.admin.post(keys_of(member)).status_code for _ in range(MAX_KEYS_PER_ACTOR)]

    assert statuses == [201] * (MAX_KEYS_PER_ACTOR - 1) + [400]


def test_the_operator_cannot_be_locked_out(mesh, root):
    (key,) = root.list_api_keys("admin")
    responses = [
        mesh.admin.delete(f"{keys_of(mesh.admin)}/{key.key_id}"),
        mesh.admin.patch("/api/admin/actors/admin", json={"disabled": True}),
        mesh.admin.patch("/api/admin/tenants/default", json={"disabled": True}),
    ]

    assert set(map(refusal, responses)) == {(400, "INVALID_INPUT")}
