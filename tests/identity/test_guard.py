"""The guard and the settings alone."""

from fnmatch import fnmatchcase

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from starlette.responses import Response

from backstay.internal.store.v1.directory_pb2 import ActorRecord, ReadDirectoryResponse
from backstay.shared.credential import Credential
from backstay.shared.guard import Guard
from backstay.shared.release import Operation, Release, Tool
from backstay.shared.roster import Roster, compile_patterns
from backstay.shared.settings import (
    CannotStart,
    GatewaySettings,
    SessionStoreSettings,
    read_settings,
    variable_of,
)
from gateway.cors import allowing
from gateway.routes.clients import CLIENT_SESSIONS

_PARTS = ["a", "b", ".", "sys", "tem.", "system."]
PERMISSIONS = st.lists(st.sampled_from(_PARTS), max_size=5).map("".join)
PATTERNS = st.lists(st.sampled_from([*_PARTS, "*", "*", "*"]), max_size=5).map("".join)


def matches(pattern, permission):
    return compile_patterns([pattern]).fullmatch(permission) is not None


@given(PATTERNS, PERMISSIONS)
def test_a_pattern_is_a_glob_that_has_to_spell_system(pattern, filling):
    for permission in (filling, pattern.replace("*", filling), pattern.replace("*", filling) + "a"):
        named = pattern.startswith("system.") or not permission.startswith("system.")
        assert matches(pattern, permission) == (named and fnmatchcase(permission, pattern))


@given(PATTERNS, PATTERNS, PERMISSIONS)
def test_whoever_holds_a_pattern_as_a_word_holds_all_that_it_matches(held, part, filling):
    wanted = held.replace("*", part)
    permission = wanted.replace("*", filling)

    if matches(held, wanted) and matches(wanted, permission):
        assert matches(held, permission)


def test_many_wildcards_do_not_hang_the_guard():
    assert not matches("*a" * 60 + "b", "a" * 128)


def test_a_subject_that_moves_is_found_whichever_actor_is_learnt_first():
    roster = Roster()
    for actor_id, subject in (("old", "ann"), ("new", "ann"), ("old", None)):
        roster.learn_actor(ActorRecord(actor={"id": actor_id, "oidc_subject": subject}))

    assert roster.holder_of(Credential(b"", subject="ann", expires_at=float("inf"))) == "new"


@pytest.mark.parametrize("demand", [{"permission": "x"}, {"scopes": ("x",)}, {"entitlement": "x"}])
def test_the_stricter_of_the_pinned_and_the_current_tool_applies(demand):
    tool = Tool(key="m.t", kind="query", description="", parameters={}, permission="m.t")
    operation = Operation(key="m.o", permission="m.o", instructions="", route="", tools=("m.t",))
    loose = Release(tools={"m.t": tool}, roles={"member": ("m.*",)})
    strict = replace(loose, tools={"m.t": replace(tool, **demand)})

    def allowed(current, pinned):
        guard, actor = Guard(), {"actor": {"id": "ann", "tenant": "t", "roles": ["member"]}}
        guard.learn([ReadDirectoryResponse(actors=[actor], release_digest="d")], current)
        return guard.allows_tool("ann", operation, "m.t", pinned)

    assert [allowed(loose, loose), allowed(loose, strict), allowed(strict, loose)] == [1, 0, 0]


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *((GatewaySettings, "cors_origins", each) for each in ("*", "null", "https://a.example/")),
        (SessionStoreSettings, "oidc_jwks_url", "http://idp.example/keys"),
        (SessionStoreSettings, "oidc_jwks_url", "http://localhost@idp.example/keys"),
        (SessionStoreSettings, "oidc_jwks_url", "https://idp.example:44x3/keys"),
        (SessionStoreSettings, "oidc_jwks_url", "https://idp.example/keys\n"),
        (SessionStoreSettings, "artifacts_region", "us-east-1\n"),
    ],
)
def test_an_unsafe_setting_is_refused(kind, name, value):
    with pytest.raises(CannotStart, match=f"{variable_of(name)} is invalid"):
        read_settings(kind, {variable_of(name): value})


@pytest.mark.parametrize("verb", ["GET", "OPTIONS"])
@pytest.mark.parametrize("path", ["/api/agent/runs", f"{CLIENT_SESSIONS}/not-its-own/close"])
async def test_cors_is_off_by_default(verb, path):
    page = "https://page.example"

    async def granted(origins):
        transport = httpx.ASGITransport(allowing(origins, Response()))
        headers = {"Origin": page, "Access-Control-Request-Method": "POST"}
        async with httpx.AsyncClient(transport=transport, base_url="http://gateway") as client:
            response = await client.request(verb, path, headers=headers)
        return {name for name in response.headers if name.startswith("access-control-")}

    assert await granted(GatewaySettings.cors_origins) == set()
    assert "access-control-allow-origin" in await granted(page)
