"""Making and changing actors, as an admin. `test_access.py` covers who else may."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import Api, answer, refusal

ACTORS = "/api/admin/actors"


@pytest.fixture
def actor_id():
    return f"a-{uuid.uuid4().hex}"


def test_an_actor_is_in_the_callers_tenant_and_holds_nothing_unless_told(mesh, actor_id):
    with mesh.admin.new_actor("admin", tenant="acme") as admin:
        token = answer(admin.post(ACTORS, json={"id": actor_id}), 201)["token"]

        with Api(mesh.url, token, actor_id) as actor:
            assert refusal(actor.submit("Hello.")) == (403, "FORBIDDEN")
        assert answer(admin.patch(f"{ACTORS}/{actor_id}", json={"roles": []}))["tenant"] == "acme"


def test_a_taken_id_is_refused_in_any_tenant_and_its_actor_is_untouched(mesh, member):
    for taken in (member.actor_id, "admin"):
        for tenant in ("default", "acme"):
            response = mesh.admin.post(ACTORS, json={"id": taken, "tenant": tenant})
            assert refusal(response) == (409, "ALREADY_EXISTS")

    assert member.submit("Hello.").status_code == 202


def test_of_racing_requests_for_one_id_one_wins(mesh, actor_id):
    with ThreadPoolExecutor(8) as threads:
        responses = threads.map(lambda _: mesh.admin.post(ACTORS, json={"id": actor_id}), range(8))
        winner, *losers = sorted(responses, key=lambda response: response.status_code)

    assert {refusal(response) for response in losers} == {(409, "ALREADY_EXISTS")}
    with Api(mesh.url, answer(winner, 201)["token"], actor_id) as actor:
        assert actor.new_session()


@pytest.mark.parametrize("field", ["id", "tenant"])
def test_the_form_of_a_name(mesh, actor_id, field):
    for name in ("-a", "a b", "a/b", "a\n", "a\0", "é", "a" * 129):
        response = mesh.admin.post(ACTORS, json={"id": actor_id, field: name})

        assert refusal(response) == (400, "INVALID_INPUT")
        assert f"The {field} must be" in response.text

    longest = f"{actor_id}+ci_1@example.org".ljust(128, "a")
    made = answer(mesh.admin.post(ACTORS, json={"id": actor_id, field: longest}), 201)
    assert answer(mesh.admin.patch(f"{ACTORS}/{made['id']}", json={"roles": []}))[field] == longest


def test_an_unknown_role_is_told_the_known_ones_and_changes_nothing(mesh, member, actor_id):
    roles = {"roles": ["reviewer", "membre"]}
    creating = mesh.admin.post(ACTORS, json={"id": actor_id, **roles})
    changing = mesh.admin.patch(f"{ACTORS}/{member.actor_id}", json=roles)

    for response in (creating, changing):
        assert refusal(response) == (400, "INVALID_INPUT")
        assert "'membre'. The roles are: admin, " in response.json()["error"]["message"]
    assert member.submit("Hello.").status_code == 202
    assert mesh.admin.post(ACTORS, json={"id": actor_id}).status_code == 201


def test_roles_are_replaced_as_a_set_and_a_repeat_changes_nothing(mesh, member):
    path, roles = f"{ACTORS}/{member.actor_id}", {"roles": ["talker", "reviewer", "talker"]}
    expected = {"id": member.actor_id, "tenant": "default", "roles": ["reviewer", "talker"]}
    expected |= {"scopes": [], "disabled": False}

    assert [answer(mesh.admin.patch(path, json=roles)) for _ in range(2)] == [expected] * 2
    assert refusal(member.submit("Hello.", "probe.hasty")) == (403, "FORBIDDEN")


def test_the_first_admin_cannot_be_locked_out(mesh):
    with mesh.admin.new_actor("admin") as other:
        for caller in (mesh.admin, other):
            response = caller.patch(f"{ACTORS}/admin", json={"roles": ["member"]})
            assert refusal(response) == (400, "INVALID_INPUT")

        mesh.admin.set_roles(other)
        assert refusal(other.post(ACTORS, json={"id": "never"})) == (403, "FORBIDDEN")
