"""What becomes of the bytes, in a folder and on a real S3 server, also when things break."""

import re
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from obstore.store import LocalStore, S3Store

from backstay.errors import BackstayError
from backstay.local.child import free_port, spawn, stop
from backstay.local.programs import install
from backstay.local.services import Service, environment_for
from backstay.shared.secret_names import ARTIFACTS_KEYS
from backstay.shared.settings import CannotStart
from session_store.artifacts.places import place_of
from tests.artifacts.support import (
    MIB,
    download,
    let_time_pass,
    noise,
    raw_upload,
    stored,
    upload,
    uploads_of,
)
from tests.support.api import answer, refusal
from tests.support.settings import store_settings
from tests.support.waiting import eventually

LIMIT = 200 * MIB
KEYS = dict(zip(ARTIFACTS_KEYS, ("the-key-id", "the-bucket-secret"), strict=True))


@contextmanager
def s3_server(directory):
    """Serves the folders of `directory / "buckets"`. rclone has no telemetry."""
    port, home = free_port(), directory / "home"
    home.mkdir()
    command = [install("rclone", "rclone") / "rclone", "serve", "s3", directory / "buckets"]
    command += ["--addr", f"127.0.0.1:{port}", "--auth-key", ",".join(KEYS.values())]
    server = spawn(command, env={"HOME": str(home)}, stderr=subprocess.DEVNULL)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(is_listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        stop(server)


@pytest.fixture(scope="module", params=["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def mesh(request, new_mesh, tmp_path_factory):
    """Its `parts` is the folder in which the artifacts end up, and `objects` changes them."""
    if request.param == "folder":
        with new_mesh(BACKSTAY_MAX_ARTIFACT_BYTES=LIMIT) as mesh:
            mesh.parts = mesh.data_dir / "artifacts"
            mesh.objects = LocalStore(mesh.parts)
            yield mesh
        return
    directory = tmp_path_factory.mktemp("s3")
    (directory / "buckets/files").mkdir(parents=True)
    with (
        s3_server(directory) as endpoint,
        new_mesh(
            BACKSTAY_MAX_ARTIFACT_BYTES=LIMIT,
            BACKSTAY_ARTIFACTS_BUCKET="files/ours",
            BACKSTAY_ARTIFACTS_ENDPOINT=endpoint,
            AWS_ENDPOINT_URL_S3=f"{endpoint}/elsewhere",
            **KEYS,
        ) as mesh,
    ):
        mesh.parts = directory / "buckets/files/ours"
        key_id, secret = KEYS.values()
        mesh.objects = S3Store(
            "files",
            prefix="ours",
            aws_endpoint_url_s3=endpoint,
            access_key_id=key_id,
            secret_access_key=secret,
            client_options={"allow_http": True},
        )
        yield mesh
    assert not any(key in mesh.log.read_text() for key in KEYS.values())


def parts_of(mesh, artifact_id):
    return sorted((mesh.parts / artifact_id).glob("[0-9]"))


def begun(mesh, api, connection):
    """The id of an upload of which two parts have been stored."""
    connection.sendall(bytes(2 * MIB))
    (artifact_id,) = eventually(lambda: uploads_of(mesh, api))
    eventually(lambda: len(parts_of(mesh, artifact_id)) == 2)
    return artifact_id


def test_bytes_and_name_are_encrypted_and_go_when_deleted(mesh, member):
    content = b"MARKER, " * MIB
    artifact_id = stored(member, content, "text/MARKER", fileName="MARKER")

    assert download(member, artifact_id).content == content
    assert [b"MARKER" in part.read_bytes() for part in parts_of(mesh, artifact_id)] == [False] * 8
    assert "MARKER" not in repr(mesh.sql("SELECT * FROM session_store.artifacts"))
    answer(member.delete(f"/api/artifacts/{artifact_id}"))
    eventually(lambda: parts_of(mesh, artifact_id) == [])


@pytest.mark.parametrize("damage", ["swapped", "lost", "shortened", "emptied", "another's"])
def test_damage_is_noticed(mesh, member, damage):
    content = noise(3 * MIB)
    artifact_id = stored(member, content)
    _, second, third = (part.read_bytes() for part in parts_of(mesh, artifact_id))
    last = f"{artifact_id}/2"
    match damage:
        case "swapped":
            mesh.objects.put(f"{artifact_id}/1", third)
            mesh.objects.put(last, second)
        case "lost":
            mesh.objects.delete(last)
        case "shortened":
            mesh.objects.put(last, third[:-1])
        case "emptied":
            mesh.objects.put(last, b"")
        case "another's":
            mesh.objects.put(last, parts_of(mesh, stored(member, content))[2].read_bytes())

    with pytest.raises(httpx.RemoteProtocolError, match="without sending complete"):
        download(member, artifact_id)
    errors = [record for record in mesh.log_records() if record.get("artifact_id") == artifact_id]
    assert [record["level"] for record in errors] == ["error"]


def test_an_upload_that_is_abandoned_leaves_nothing(mesh, member):
    with raw_upload(member, 3 * MIB) as connection:
        artifact_id = begun(mesh, member, connection)
        assert refusal(download(member, artifact_id)) == (404, "NOT_FOUND")

    eventually(lambda: parts_of(mesh, artifact_id) == [])
    assert answer(member.get("/api/artifacts")) == {"artifacts": []}


def test_an_upload_whose_agent_server_died_is_swept(mesh, member):
    kept = stored(mesh.admin, b"Kept.")
    with raw_upload(member, 3 * MIB) as connection:
        artifact_id = begun(mesh, member, connection)
        mesh.restart("agent-server")
        assert connection.recv(4096).startswith(b"HTTP/1.1 503")
    assert len(parts_of(mesh, artifact_id)) == 2

    let_time_pass(mesh)

    eventually(lambda: uploads_of(mesh, member) == [])
    assert parts_of(mesh, artifact_id) == []
    assert download(mesh.admin, kept).content == b"Kept."


def test_an_upload_outlives_a_store(mesh, member):
    with raw_upload(member, 3 * MIB) as connection:
        artifact_id = begun(mesh, member, connection)
        mesh.restart("session-store")
        connection.sendall(bytes(MIB))
        assert connection.recv(4096).startswith(b"HTTP/1.1 201")

    assert download(member, artifact_id).content == bytes(3 * MIB)


@pytest.mark.slow
def test_a_download_stops_when_the_artifact_is_deleted(mesh, member):
    artifact_id = stored(member, bytes(48 * MIB))  # More than the buffers on its way hold.

    with member.stream("GET", f"/api/artifacts/{artifact_id}/content") as response:
        answer(member.delete(f"/api/artifacts/{artifact_id}"))

        with pytest.raises(httpx.RemoteProtocolError, match="without sending complete"):
            response.read()


def peak_mib(mesh):
    services = ("gateway", "agent-server", "session-store")
    statuses = (Path(f"/proc/{mesh.pid(service)}/status").read_text() for service in services)
    return [int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024 for status in statuses]


@pytest.mark.slow
def test_memory_stays_flat_up_to_the_limit(mesh, member):
    download(member, stored(member, bytes(8 * MIB)))
    before = peak_mib(mesh)

    artifact_id = stored(member, (bytes(MIB) for _ in range(LIMIT // MIB)))
    with member.stream("GET", f"/api/artifacts/{artifact_id}/content") as response:
        assert sum(map(len, response.iter_bytes())) == LIMIT
    over = upload(member, (bytes(MIB) for _ in range(LIMIT // MIB + 1)))

    assert refusal(over) == (413, "PAYLOAD_TOO_LARGE")
    growth = [now - then for now, then in zip(peak_mib(mesh), before, strict=True)]
    assert max(growth) < 64, growth
    answer(member.delete(f"/api/artifacts/{artifact_id}"))
    eventually(
        lambda: not any(parts_of(mesh, each) for each in sorted(uploads_of(mesh, member))[1:])
    )


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"artifacts_bucket": "files"}, "needs BACKSTAY_ARTIFACTS_ACCESS_KEY_ID"),
        ({"artifacts_bucket": "files", "artifacts_dir": "files"}, "not both"),
        ({"artifacts_dir": f"{__file__}/files"}, "Cannot use BACKSTAY_ARTIFACTS_DIR"),
    ],
)
def test_wrong_settings_stop_the_store(given, problem):
    with pytest.raises(CannotStart, match=problem):
        place_of(store_settings(**given))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bucket", "secret"), [("files", "wrong"), ("missing", "the-bucket-secret")]
)
async def test_a_bucket_that_refuses_is_an_outage(tmp_path, bucket, secret):
    (tmp_path / "buckets/files").mkdir(parents=True)
    with s3_server(tmp_path) as endpoint:
        settings = store_settings(
            artifacts_bucket=bucket,
            artifacts_endpoint=endpoint,
            artifacts_access_key_id="the-key-id",
            artifacts_secret_access_key=secret,
        )

        with pytest.raises(BackstayError, match="RUNTIME_UNAVAILABLE"):
            await place_of(settings).write("id", 0, b"Sealed.")


def test_only_the_store_is_given_the_buckets_keys():
    holders = [service for service in Service if environment_for(service, KEYS, ())]

    assert holders == [Service.SESSION_STORE]
