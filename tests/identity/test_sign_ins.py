"""Sign-ins and links, and the cookie that holds half of one."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from backstay.client import Client
from backstay.shared.limits import MAX_SIGN_INS_PER_ACTOR
from tests.support.api import answer, refusal

SIGN_INS, LINKS = "/api/agent/sign-ins", "/api/agent/sign-in-links"
WHO, COOKIE = "/api/agent/authority", "/console/cookie"
REFUSED = (401, "UNAUTHENTICATED")


def made_by(api, path=SIGN_INS):
    return answer(api.post(path), 201)["token"]


def test_a_sign_in_is_its_actor_until_it_is_ended(mesh, member, bearing):
    with Client.local(mesh.data_dir, member.token) as client:
        made = client.create_sign_in()
    api, other = bearing(made.token), bearing(made_by(member))

    assert timedelta(hours=11) < made.expires_at - datetime.now(UTC) <= timedelta(hours=12)
    assert answer(api.get(WHO))["actor"]["id"] == member.actor_id
    assert api.get("/api/agent/memories").is_success
    assert refusal(api.post(SIGN_INS)) == refusal(api.post(LINKS)) == (403, "FORBIDDEN")
    answer(member.delete(f"{SIGN_INS}/current"))
    assert member.get(WHO).is_success

    answer(api.delete(f"{SIGN_INS}/current"))

    assert refusal(api.get(WHO)) == REFUSED
    assert other.get(WHO).is_success


def test_a_link_opens_one_sign_in_and_nothing_else(member, bearing):
    link = bearing(made_by(member, LINKS))
    assert refusal(link.get(WHO)) == refusal(link.post(LINKS)) == (403, "FORBIDDEN")

    with ThreadPoolExecutor() as pool:
        statuses = [each.status_code for each in pool.map(link.post, [SIGN_INS] * 4)]

    assert sorted(statuses) == [201, 401, 401, 401]


def test_it_ends_with_the_key_that_made_it(mesh, member, bearing):
    keys, soon = f"/api/admin/actors/{member.actor_id}/keys", datetime.now(UTC) + timedelta(hours=1)
    key = answer(mesh.admin.post(keys, json={"expiresAt": soon.isoformat()}), 201)
    maker, other = bearing(key["token"]), bearing(made_by(member))
    made = answer(bearing(made_by(maker, LINKS)).post(SIGN_INS), 201)
    unused = bearing(made_by(maker, LINKS))
    assert abs(datetime.fromisoformat(made["expiresAt"]) - soon) < timedelta(seconds=1)

    answer(mesh.admin.delete(f"{keys}/{key['keyId']}"))

    assert refusal(bearing(made["token"]).get(WHO)) == refusal(unused.post(SIGN_INS)) == REFUSED
    assert other.get(WHO).is_success


def test_it_ends_with_the_oidc_token_or_subject_that_made_it(root, issuer, member, bearing):
    subject = root.update_actor(member.actor_id, oidc_subject=str(uuid.uuid4())).oidc_subject
    made = answer(bearing(issuer.token(subject)).post(SIGN_INS), 201)
    api = bearing(made["token"])
    assert datetime.fromisoformat(made["expiresAt"]) < datetime.now(UTC) + timedelta(hours=2)
    assert api.get(WHO).is_success

    root.update_actor(member.actor_id, oidc_subject="")

    assert refusal(api.get(WHO)) == REFUSED


def test_one_too_many_ends_the_oldest(member, bearing):
    oldest, second, *_ = [made_by(member) for _ in range(MAX_SIGN_INS_PER_ACTOR + 1)]

    assert refusal(bearing(oldest).get(WHO)) == REFUSED
    assert bearing(second).get(WHO).is_success


def test_neither_half_works_alone(mesh, member, bearing):
    response = member.post(COOKIE, headers={"Origin": "https://agents.example"})
    cookie, *attributes = response.headers["set-cookie"].split("; ")
    page = bearing(answer(response)["token"])
    assert {"HttpOnly", "SameSite=strict", "Secure"} <= set(attributes)

    assert page.get(WHO, headers={"Cookie": cookie}).is_success
    assert refusal(page.get(WHO)) == REFUSED
    assert refusal(bearing(cookie.partition("=")[2]).get(WHO)) == REFUSED
    for path in (WHO, f"/api/artifacts/{uuid.uuid4()}/content"):
        alone = httpx.get(mesh.url + path, headers={"Cookie": cookie}, trust_env=False)
        assert refusal(alone) == REFUSED
    assert refusal(page.get(WHO, headers={"Cookie": cookie.encode() + b"\xff"})) == REFUSED


@pytest.mark.parametrize("verb", ["POST", "DELETE"])
def test_no_other_page_signs_a_browser_in_or_out(member, verb):
    response = member.request(verb, COOKIE, headers={"Sec-Fetch-Site": "same-site"})

    assert refusal(response) == (403, "FORBIDDEN")
    assert "set-cookie" not in response.headers


def test_an_actor_is_told_their_administrative_permissions(mesh, member):
    assert answer(member.get(WHO))["permissions"] == []
    assert "system.audit.read" in answer(mesh.admin.get(WHO))["permissions"]
