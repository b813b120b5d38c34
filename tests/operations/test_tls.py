from pathlib import Path

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from grpc_health.v1 import health_pb2, health_pb2_grpc

from backstay import Client
from backstay.shared.rpc.tls import load_tls
from backstay.shared.settings import CannotStart, TlsSettings
from tests.operations.certificates import CLIENT, LOOPBACK, SERVER, Authority, credentials
from tests.operations.tools import backstay, new_secret
from tests.support.api import answer
from tests.support.mesh import PROJECT
from tests.support.scripted_model import calls, says

CERTIFICATE, KEY, CA = "BACKSTAY_TLS_CERTIFICATE", "BACKSTAY_TLS_KEY", "BACKSTAY_TLS_CA"


@pytest.fixture(scope="module")
def files(authority):
    return authority.issue(names=[LOOPBACK, x509.DNSName("localhost")])


@pytest.fixture(scope="module")
def secure_mesh(new_mesh, files):
    with new_mesh(replicas=2, **files) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


def health_of(address, shown):
    options = [("grpc.enable_http_proxy", 0)]
    channel = (
        grpc.secure_channel(address, shown, options)
        if shown
        else grpc.insecure_channel(address, options)
    )
    with channel:
        try:
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=10)
        except grpc.RpcError as failure:
            return failure.code()
    return grpc.StatusCode.OK


def test_a_run_with_a_command_crosses_every_service(secure_mesh, model, new_probe):
    probe = new_probe(held=False)
    script = model.script(calls(("probe__notify", probe.arguments)), says("Sent."))

    assert secure_mesh.admin.start(script.tag).result()["output"] == {"text": "Sent."}

    assert probe.notes() == ["started", "finished"]
    assert all(answer(secure_mesh.admin.get("/health/ready"))["services"].values())
    # Heartbeats have channels of their own: those of two agent servers and two tool hosts.
    assert secure_mesh.sql("SELECT count(*) FROM session_store.workers") == [(4,)]


def test_the_python_client_gets_in_with_a_certificate(secure_mesh, authority, model):
    with Client(
        secure_mesh.address("agent-server", 1),
        secure_mesh.admin.token,
        memory_target=secure_mesh.address("memory-service"),
        credentials=credentials(authority.issue(uses=[CLIENT])),
    ) as client:
        script = model.script(says("Hello."))
        assert client.start("probe.chat", {"message": script.tag}).result() == {"text": "Hello."}
        memory_id = client.create_memory("Likes tea.")
        assert [found.memory_id for found in client.search_memories("tea")] == [memory_id]


def test_every_replica_refuses_all_but_the_authoritys_certificates(secure_mesh, files, authority):
    stranger = Authority(secure_mesh.data_dir.parent).issue() | {CA: authority.path}
    callers = {
        "plaintext": None,
        "no certificate": grpc.ssl_channel_credentials(authority.path.read_bytes()),
        "a stranger": credentials(stranger),
        "expired": credentials(authority.issue(days=(-9, -1))),
    }
    addresses = [each for listed in secure_mesh.info["grpc"].values() for each in listed]
    assert len(addresses) == 8
    for address in addresses:
        assert health_of(address, credentials(files)) is grpc.StatusCode.OK
        for caller, shown in callers.items():
            assert health_of(address, shown) is grpc.StatusCode.UNAVAILABLE, caller


def test_the_doctor_reaches_it_with_the_files_and_says_when_they_are_lacking(secure_mesh, files):
    status, said = backstay("doctor", "--data-dir", secure_mesh.data_dir, **files)
    assert (status, said.count("It is ready")) == (0, 9), said

    status, said = backstay("doctor", "--data-dir", secure_mesh.data_dir)
    assert (status, said.count("set BACKSTAY_TLS_* here too")) == (1, 8), said


def test_the_doctor_holds_a_replica_to_the_name_in_its_address(secure_mesh, files):
    port = secure_mesh.address("tool-host").rpartition(":")[2]
    _, said = backstay(
        "doctor",
        BACKSTAY_TOOL_HOST_ADDRESS=f"dns:///localhost:{port}",
        # The same address, under a name that the certificate lacks.
        BACKSTAY_AGENT_SERVER_ADDRESS=f"127.1:{port}",
        **files,
    )
    assert f"ok      tool-host 127.0.0.1:{port}: It is ready." in said
    assert f"agent-server 127.0.0.1:{port}: Its certificate is not for the name" in said


def test_serve_stops_at_a_certificate_that_is_not_for_loopback(authority, database_url, tmp_path):
    status, said = backstay(
        *("serve", PROJECT, "--port", 0, "--data-dir", tmp_path),
        DATABASE_URL=database_url,
        MODEL_URL="",
        BACKSTAY_DRAIN_SECONDS=1,
        **authority.issue(names=[x509.DNSName("agents.example")]),
    )
    assert status == 1
    assert f"{CERTIFICATE} is not for 127.0.0.1" in said


def test_a_service_does_not_start_on_an_expired_certificate(authority):
    nowhere = "unix:absent"
    status, said = backstay(
        *("start", "agent-server"),
        BACKSTAY_LISTEN="127.0.0.1:0",
        BACKSTAY_SERVICE_TOKEN=new_secret(),
        BACKSTAY_SESSION_STORE_ADDRESS=nowhere,
        BACKSTAY_TOOL_HOST_ADDRESS=nowhere,
        BACKSTAY_MEMORY_SERVICE_ADDRESS=nowhere,
        **authority.issue(days=(-9, -1)),
    )
    assert status == 78
    assert f"{CERTIFICATE} expired on" in said


def load(files):
    return load_tls(
        TlsSettings(**{name[9:].lower(): path and Path(path) for name, path in files.items()})
    )


def test_each_bad_file_is_named(authority, files, tmp_path):
    old_authority = Authority(tmp_path, days=(-9, -1))
    cases = [
        (files | {KEY: None}, f"Set {KEY} too"),
        (files | {CERTIFICATE: None, CA: None}, f"Set {CERTIFICATE} and {CA} too"),
        (files | {CA: tmp_path / "absent"}, f"{CA} cannot be read: No such file"),
        (files | {KEY: files[KEY].read_text()}, f"{KEY} cannot be read"),
        (files | {CERTIFICATE: files[KEY]}, f"{CERTIFICATE} holds no certificate"),
        (files | {CA: files[KEY]}, f"{CA} holds no certificate"),
        (files | {KEY: files[CA]}, f"{KEY} holds no usable private key"),
        (files | {KEY: authority.issue()[KEY]}, f"{KEY} is not the key of {CERTIFICATE}"),
        (files | {CA: Authority(tmp_path).path}, f"{CERTIFICATE} is not accepted under {CA}"),
        (authority.issue(days=(1, 9)), f"{CERTIFICATE} is not valid until"),
        (old_authority.issue(), f"{CA} expired on"),
        (authority.issue(uses=[SERVER]), "for both server and client authentication"),
        (authority.issue(uses=[CLIENT]), "for both server and client authentication"),
        (authority.issue(key=ed25519.Ed25519PrivateKey.generate()), "Use RSA, P-256 or P-384"),
    ]
    for given, expected in cases:
        with pytest.raises(CannotStart, match=expected) as refusal:
            load(given)
        assert "PRIVATE" not in str(refusal.value)


def test_a_bundle_may_hold_an_expired_authority_beside_the_current_one(authority, tmp_path):
    bundle = tmp_path / "bundle.pem"
    expired = Authority(tmp_path, days=(-9, -1))
    bundle.write_bytes(expired.path.read_bytes() + authority.path.read_bytes())
    files = authority.issue(key=rsa.generate_private_key(65537, 2048))

    assert load(files | {CA: bundle}).addresses == {"127.0.0.1"}


def test_the_authority_may_be_an_intermediate(authority, tmp_path):
    assert load(Authority(tmp_path, issuer=authority).issue()).addresses == {"127.0.0.1"}
