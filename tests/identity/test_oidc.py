"""OIDC tokens: through the mesh, and the store's verifier alone."""

import asyncio
import base64
import hmac
import json
import time
import uuid
from types import SimpleNamespace
from unittest.mock import AsyncMock

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from backstay.client import Client
from backstay.errors import BackstayError
from backstay.internal.store.v1.directory_pb2 import ReadDirectoryResponse, VerifyTokenResponse
from backstay.shared.credential import Credential
from backstay.shared.directory import Directory
from backstay.shared.settings import CannotStart
from session_store import oidc
from tests.identity.issuer import Issuer
from tests.support.api import Run, refusal
from tests.support.runs import held_run
from tests.support.scripted_model import says
from tests.support.settings import store_settings
from tests.support.waiting import eventually

REFUSED = (401, "UNAUTHENTICATED")


@pytest.fixture
def subject(root, member):
    return root.update_actor(member.actor_id, oidc_subject=f"idp|{uuid.uuid4()}").oidc_subject


def test_a_token_is_its_actor_in_every_service(mesh, issuer, subject, member, bearing, model):
    api = bearing(issuer.token(subject, roles=["admin"], tenant="acme", scope="system.*"))

    run = api.start(model.script(says("Hello.")).tag)

    assert run.result()["output"] == {"text": "Hello."}
    assert member.get(run.path).is_success
    with Client.local(mesh.data_dir, api.token) as client:
        assert list(client.run(run.id).events())[-1].type == "run.completed"
        client.create_memory("Tea.")
    assert "Tea." in member.get("/api/agent/memories").text
    assert refusal(api.get("/api/admin/actors")) == (403, "FORBIDDEN")
    assert api.token not in mesh.log.read_text()


def test_the_directory_has_the_last_word(mesh, root, issuer, subject, member, bearing):
    api = bearing(issuer.token(subject))
    for stranger in (member.actor_id, ""):
        assert refusal(bearing(issuer.token(stranger)).submit("Hello.")) == REFUSED
    taken = mesh.admin.post("/api/admin/actors", json={"id": "second", "oidcSubject": subject})
    assert refusal(taken) == (409, "ALREADY_EXISTS")

    for change in ({"oidc_subject": ""}, {"disabled": True}):
        root.update_actor(member.actor_id, oidc_subject=subject, disabled=False)
        assert api.submit("Hello.").status_code == 202
        root.update_actor(member.actor_id, **change)
        assert refusal(api.submit("Hello.")) == REFUSED


def test_a_cached_token_and_its_stream_end_at_its_expiry(issuer, subject, member, bearing, model):
    run = held_run(member, model)
    api = bearing(issuer.token(subject, exp=int(time.time()) + 3))
    assert api.get(run.path).is_success

    assert Run(api, run.created).events()[-1]["type"] == "output.delta"

    assert refusal(api.get(run.path)) == REFUSED
    run.gate.set()


def test_a_new_key_is_taken_up_without_a_restart(issuer, subject, bearing):
    assert bearing(issuer.token(subject)).new_session()

    issuer.add_key()

    api = bearing(issuer.token(subject))
    eventually(lambda: api.get("/api/agent/memories").is_success)


async def test_a_service_asks_the_store_about_a_token_once():
    store = AsyncMock()
    store.read_directory.return_value = ReadDirectoryResponse(last=True)
    store.verify_token.return_value = VerifyTokenResponse(subject="ann")
    directory = Directory(store)
    credentials = [Credential.of(token) for token in ("ey.a.b", "ey.a.b", "bst_key")]

    for credential in credentials:
        await directory.verify(credential)

    assert [each.subject for each in credentials] == ["ann", "ann", ""]
    assert store.verify_token.await_count == 1


@pytest.fixture
def own():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(oidc, "time", clock)
    return clock


@pytest.fixture
def verdict(own, clock):
    """The subject, or the code of the refusal."""
    verifier = oidc.Issuer(store_settings(**own.settings))

    async def verdict(token):
        try:
            return (await verifier.verify(token)).subject
        except BackstayError as refused:
            return refused.code

    return verdict


def encoded(part):
    data = part if isinstance(part, bytes) else json.dumps(part).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


@pytest.mark.parametrize(
    ("algorithm", "make", "expected"),
    [
        ("RS256", lambda: rsa.generate_private_key(65537, 2048), "ann"),
        ("PS384", lambda: rsa.generate_private_key(65537, 2048), "ann"),
        ("ES384", lambda: ec.generate_private_key(ec.SECP384R1()), "ann"),
        ("EdDSA", ed25519.Ed25519PrivateKey.generate, "ann"),
        ("RS256", lambda: rsa.generate_private_key(65537, 1024), "UNAUTHENTICATED"),
    ],
)
@pytest.mark.filterwarnings("ignore:The RSA key")
async def test_kinds_of_key(own, verdict, algorithm, make, expected):
    own.add_key(algorithm, make())

    assert await verdict(own.token("ann", aud=["other", "backstay"])) == expected


async def test_wrong_claims(own, verdict):
    wrong = [{"aud": "other"}, {"aud": None}, {"iss": f"{own.url}/"}, {"iss": None}, {"sub": None}]
    wrong += [{"exp": None}, {"exp": 1}, {"exp": []}, {"exp": 10**400}, {"nbf": time.time() + 600}]
    wrong += [{"sub": 7}, {"sub": "\ud800"}]

    for changes in wrong:
        assert await verdict(own.token("ann", **changes)) == "UNAUTHENTICATED", changes


async def test_wrong_signatures(own, verdict):
    claims, genuine = own.claims("ann"), own.token("bob").split(".")
    public = own.keys[own.key_id][1].public_key()
    secret = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    symmetric = f"{encoded({'alg': 'HS256', 'kid': own.key_id})}.{encoded(claims)}"
    stranger = ec.generate_private_key(ec.SECP256R1())

    for token in [
        f"{encoded({'alg': 'none'})}.{encoded(claims)}.",
        f"{symmetric}.{encoded(hmac.digest(secret, symmetric.encode(), 'sha256'))}",
        f"{genuine[0]}.{encoded(claims)}.{genuine[2]}",
        jwt.encode(claims, stranger, "ES256", {"kid": own.key_id}),
        jwt.encode(claims, stranger, "ES256", {"jku": f"{own.url}/elsewhere"}),
        *(f"{encoded(header)}.{genuine[1]}.{genuine[2]}" for header in ({"alg": []}, {}, [], b"{")),
        "ey..",
    ]:
        assert await verdict(token) == "UNAUTHENTICATED"
    assert own.fetches == 1


async def test_unknown_keys_share_one_fetch_in_ten_seconds(own, verdict, clock):
    assert await verdict(own.token("ann")) == "ann"
    own.add_key()
    tokens = [own.token("ann") for _ in range(20)]

    assert set(await asyncio.gather(*map(verdict, tokens))) == {"UNAUTHENTICATED"}
    clock.now += 10
    assert set(await asyncio.gather(*map(verdict, tokens))) == {"ann"}
    assert own.fetches == 2


async def test_a_withdrawn_key_stops_working(own, verdict, clock):
    token = own.token("ann")
    assert await verdict(token) == "ann"

    own.keys.clear()
    clock.now += 300

    assert await verdict(token) == "UNAUTHENTICATED"


@pytest.mark.parametrize("status", [500, 302])
async def test_known_keys_outlast_an_outage_of_an_hour(own, verdict, clock, status):
    token = own.token("ann")
    assert await verdict(token) == "ann"

    own.status, clock.now = status, 3000
    assert [await verdict(token), await verdict(token), own.fetches] == ["ann", "ann", 2]
    clock.now = 3700
    assert await verdict(token) == "RUNTIME_UNAVAILABLE"
    own.status, clock.now = 200, 3710
    assert await verdict(token) == "ann"


def test_half_a_configuration_is_refused():
    with pytest.raises(CannotStart, match="Set all of"):
        oidc.Issuer(store_settings(oidc_issuer="https://example.com"))
