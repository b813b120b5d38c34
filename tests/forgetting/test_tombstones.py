"""The store's part, as the other services call it."""

import uuid
from functools import partial

import pytest

from tests.gateway.rpcs import call, service_token


@pytest.fixture
def store(mesh):
    return partial(call, mesh, service_token(mesh), tenant=f"tenant-{uuid.uuid4().hex}")


def note(source_id, version=""):
    return {"kind": "desk.note", "id": source_id, "version": version}


def test_a_tombstone_covers_its_version_its_actor_and_its_tenant(store):
    def invalidate(reason, source, **fields):
        reason = f"INVALIDATION_REASON_{reason}"
        return store("InvalidateSources", sources=[source], reason=reason, **fields)

    def invalid(**fields):
        sources = [note("gone", "7"), note("edited", "1"), note("edited", "2"), note("shut")]
        return sorted(store("CheckSources", sources=sources, **fields).invalid)

    first = invalidate("DELETED", note("gone"))
    invalidate("SUPERSEDED", note("edited", "1"))
    invalidate("REVOKED", note("shut"), actor_id="ann")

    assert invalidate("DELETED", note("gone")) == first
    assert invalid(actor_id="ann") == [0, 1, 3]
    assert invalid(actor_id="bob") == [0, 1]
    assert invalid(actor_id="ann", tenant="another") == []

    store("RestoreSources", sources=[note("gone"), note("shut")], actor_id="ann")
    assert invalid(actor_id="ann") == [0, 1]


def test_a_session_that_used_nothing_has_no_live_sources(mesh, member):
    live = call(mesh, service_token(mesh), "ReadLiveSources", session_id=member.new_session())
    assert not live.sources
