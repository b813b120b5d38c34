"""Execution grants. These tests stand in for an agent server, with the mesh's service token."""

import os
import signal
import time
import uuid
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from backstay.internal.store.v1.store_pb2 import WORKER_STATE_HOLDING
from backstay.internal.tools.v1.tools_pb2 import Grant, SignedGrant
from backstay.shared.grants import sign
from backstay.shared.ids import new_id
from tests.gateway.rpcs import call, rpc_refusal, service_token
from tests.support.api import next_of
from tests.support.runs import tool_results
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually


class HeldRun:
    """A run that the store has leased to the test."""

    def __init__(self, mesh, actor_id):
        self.mesh, self.token, self.version = mesh, service_token(mesh), 0
        self.ids, worker = {"session_id": new_id(), "run_id": new_id()}, new_id()
        self.call_id = f"{self.ids['run_id']}.1.1"
        directory = call(mesh, self.token, "ReadDirectory")
        while not directory.last:
            directory = call(mesh, self.token, "ReadDirectory", after_revision=directory.revision)
        self.revision = directory.revision
        call(mesh, self.token, "Heartbeat", worker_id=worker, state=WORKER_STATE_HOLDING)
        admit = {"tenant": "default", "actor_id": actor_id, "operation_key": "probe.chat"}
        admit |= {"release_digest": directory.release_digest, "idempotency_key": uuid.uuid4().hex}
        admit |= {"new_session": True, "timeout_seconds": 60, "worker_id": worker, "started": {}}
        self.commit(admit=admit)

    def commit(self, **change):
        (outcome,) = call(self.mesh, self.token, "Commit", changes=[self.ids | change]).outcomes
        assert not outcome.HasField("error"), outcome.error
        return outcome

    def append(self, *events, authorized=True):
        append = {"lease_epoch": 1, "expected_version": self.version, "events": events}
        self.version += 1
        return self.commit(append=append, directory_revision=self.revision if authorized else None)

    def request(self, tool_key, probe):
        """A call that fits, from a run that is then cancelled so that nobody takes it over."""
        named = {"tool_call_id": self.call_id, "tool_key": tool_key}
        grant = self.append({"tool_requested": named}).grant
        self.commit(cancel={})
        return named | {"grant": grant, "arguments_json": b'{"key": "%b"}' % probe.key.encode()}


@pytest.fixture
def held(mesh, member):
    return lambda: HeldRun(mesh, member.actor_id)


@pytest.fixture
def code(mesh):
    """That of the tool host's refusal, or None."""
    return lambda request: (
        rpc_refusal(mesh, service_token(mesh), "CallTool", call=request) or [None]
    )[-1]


def claims(request):
    return Grant.FromString(SignedGrant.FromString(request["grant"]).claims)


def test_only_an_authorized_commit_with_open_calls_gets_one(held):
    run = held()
    requested = {"tool_requested": {"tool_call_id": run.call_id, "tool_key": "probe.look"}}

    outcomes = [run.append(), run.append(requested, authorized=False), run.append()]
    run.commit(cancel={})

    assert [bool(outcome.grant) for outcome in outcomes] == [False, False, True]


def test_a_forged_or_altered_grant_runs_nothing(held, code, new_probe):
    probe = new_probe(held=False)
    request = held().request("probe.look", probe)
    assert code(request) is None
    promoted = claims(request)
    promoted.actor_id = "admin"
    altered, relisted = (SignedGrant.FromString(request["grant"]) for _ in range(2))
    altered.claims = relisted.claims = promoted.SerializeToString()
    relisted.digests += sha256(relisted.claims).digest()

    for grant in [
        b"",
        request["grant"][:-1],
        altered.SerializeToString(),
        relisted.SerializeToString(),
        *sign(Ed25519PrivateKey.generate(), [claims(request)]),
    ]:
        assert code(request | {"grant": grant}) == "UNAUTHENTICATED"
    assert probe.notes() == ["started", "finished"]


def test_a_grant_covers_no_other_run_call_or_tool(held, code, new_probe):
    probe = new_probe(held=False)
    other, request = (held().request("probe.look", probe) for _ in range(2))

    assert code(request | {"grant": other["grant"]}) == "FORBIDDEN"
    assert code(request | {"tool_call_id": request["tool_call_id"] + "0"}) == "FORBIDDEN"
    assert code(request | {"tool_key": "probe.block"}) == "FORBIDDEN"
    assert probe.notes() == []


def test_a_grant_starts_no_command_once_its_lease_is_gone_and_then_expires(held, code, new_probe):
    probe = new_probe(held=False)
    query, command = (held().request(key, probe) for key in ("probe.look", "probe.notify"))

    assert code(command) == "LEASE_LOST"
    eventually(lambda: time.time() > claims(query).expires_at)
    assert code(query) == "GRANT_EXPIRED"
    assert probe.notes() == []


@pytest.mark.parametrize("revoked", [False, True])
def test_a_long_wait_for_a_tool_host_gets_a_fresh_grant(mesh, member, model, new_probe, revoked):
    probe = new_probe(held=False)
    wanted = [(name, probe.arguments) for name in ("probe__look", "probe__notify", "probe__look")]
    script = model.script(calls(*wanted), says("Done."))

    os.kill(mesh.pid("tool-host"), signal.SIGSTOP)
    try:
        run = member.start(script.tag)
        run.wait_for("tool.requested")
        expiry = time.time() + float(mesh.environment["BACKSTAY_GRANT_SECONDS"])
        if revoked:
            mesh.admin.set_roles(member)
        eventually(lambda: time.time() > expiry)
    finally:
        os.kill(mesh.pid("tool-host"), signal.SIGCONT)

    events = run.events()
    if revoked:
        assert (next_of(events, "run.failed")["error"]["code"], probe.notes()) == ("FORBIDDEN", [])
    else:
        results = [f"{word} {probe.key}" for word in ("saw", "sent", "saw")]
        assert tool_results(script.requests[1]) == results
        assert probe.notes().count("started") == 3
