"""Artifacts as a caller sees them, over REST, gRPC and the two clients."""

import hashlib
import io
import uuid
from email.message import EmailMessage

import httpx
import pytest

from backstay.client import AsyncClient, Client
from backstay.errors import BackstayError
from tests.artifacts.support import MIB, download, noise, raw_upload, stored, upload, uploads_of
from tests.gateway.rpcs import rpc_refusal
from tests.support.api import Api, answer, refusal
from tests.support.waiting import eventually

NOT_FOUND = (404, "NOT_FOUND")
UNAUTHENTICATED = (401, "UNAUTHENTICATED")


@pytest.fixture
def anonymous(mesh):
    with httpx.Client(base_url=mesh.url, timeout=30, trust_env=False, verify=False) as client:
        yield client


def link_to(api, artifact_id, **body):
    return answer(api.post(f"/api/artifacts/{artifact_id}/links", json=body), 201)["url"]


@pytest.mark.parametrize("size", [0, 1, MIB - 1, MIB, 2 * MIB + 1])
def test_what_is_uploaded_comes_back(member, size):
    content = noise(size)

    made = answer(upload(member, content, "application/pdf", fileName="claim.pdf"), 201)

    assert made == answer(member.get(f"/api/artifacts/{made['artifactId']}"))
    assert made | {"artifactId": "", "createdAt": ""} == {
        "artifactId": "",
        "mediaType": "application/pdf",
        "fileName": "claim.pdf",
        "sizeBytes": size,
        "sha256": hashlib.sha256(content).hexdigest(),
        "actorId": member.actor_id,
        "tenant": "default",
        "createdAt": "",
    }
    response = download(member, made["artifactId"])
    assert response.status_code == 200, response.text
    assert (response.headers["content-type"], response.content) == ("application/pdf", content)


def test_an_upload_need_not_declare_its_size_or_type(member):
    made = answer(member.post("/api/artifacts", content=iter([b"One, ", b"two."])), 201)

    assert made["mediaType"] == "application/octet-stream"
    assert download(member, made["artifactId"]).content == b"One, two."


def test_the_list_is_ones_own_newest_first_in_pages(member, actor):
    ids = [stored(member) for _ in range(4)]
    stored(actor())
    answer(member.delete(f"/api/artifacts/{ids.pop(1)}"))

    first = answer(member.get("/api/artifacts?limit=2"))
    second = answer(member.get("/api/artifacts", params={"cursor": first["nextCursor"]}))

    assert [each["artifactId"] for each in first["artifacts"] + second["artifacts"]] == ids[::-1]
    assert "nextCursor" not in second


def test_a_size_declared_too_large_is_refused_without_the_body(mesh, member):
    with raw_upload(member, 256 * MIB + 1) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")

    assert uploads_of(mesh, member) == []


def test_a_refusal_reaches_a_caller_who_is_still_sending(mesh, member):
    content = bytes(4 * MIB)
    with Api(mesh.url, "bst_wrong", "") as stranger:
        for _ in range(10):
            assert refusal(upload(stranger, content)) == UNAUTHENTICATED
            assert refusal(upload(member, content, "nonsense")) == (400, "INVALID_INPUT")


@pytest.mark.parametrize(
    "name", ["a\r\nSet-Cookie: a=b", "../up", "a\\b", "a\0", "x" * 256, "a\u202egnp.exe"], ids=ascii
)
def test_a_bad_file_name_is_refused(member, name):
    assert refusal(upload(member, b"a", fileName=name)) == (400, "INVALID_INPUT")


@pytest.mark.parametrize(
    "fields", [{"data": b"Cut short"}, {"data": b"ab", "size_bytes": 3, "last": True}], ids=str
)
def test_a_stream_that_is_not_whole_is_discarded(mesh, member, fields):
    refused = rpc_refusal(mesh, member.token, "UploadArtifact", **fields)

    assert refused == ("INVALID_ARGUMENT", "INVALID_INPUT")
    assert answer(member.get("/api/artifacts")) == {"artifacts": []}


@pytest.mark.parametrize(
    ("declared", "served"),
    [
        ("text/html", "text/html"),
        ("image/svg+xml", "image/svg+xml"),
        ("text/JavaScript", "application/octet-stream"),
        ("text/plain; a=b,text/css", "application/octet-stream"),
    ],
)
def test_a_download_cannot_run_as_a_page(member, anonymous, declared, served):
    name = '报告"; filename=a.html; <b>%0d'
    artifact_id = stored(member, b"<script>alert(1)</script>", declared, fileName=name)

    for response in (download(member, artifact_id), anonymous.get(link_to(member, artifact_id))):
        headers, parsed = response.headers, EmailMessage()
        kind, plain, encoded = headers["content-disposition"].split("; ")
        parsed["content-disposition"] = f"{kind}; {encoded}"
        assert (kind, parsed.get_filename()) == ("attachment", name)
        assert plain == 'filename="____ filename_a.html_ _b__0d"'
        assert (headers["content-type"], headers["x-content-type-options"]) == (served, "nosniff")
        assert headers["content-security-policy"].startswith("sandbox; default-src 'none'")
        assert headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("role", "tenant", "read", "delete"),
    [
        ("member", "acme", 404, 404),
        ("archivist", "acme", 200, 403),
        ("admin", "acme", 200, 200),
        ("admin", "other", 404, 404),
        ("admin", "default", 404, 404),
    ],
)
def test_another_actors_artifact(actor, role, tenant, read, delete):
    owner, other = actor(tenant="acme"), actor(role, tenant=tenant)
    path = f"/api/artifacts/{stored(owner)}"

    assert other.get(path).status_code == other.get(f"{path}/content").status_code == read
    assert other.post(f"{path}/links").status_code == (201 if read == 200 else read)
    assert other.delete(path).status_code == delete
    assert owner.get(path).status_code == (404 if delete == 200 else 200)


def test_a_link_opens_its_own_artifact_until_that_is_deleted(member, anonymous):
    artifact_id, another = stored(member, b"Mine."), stored(member)
    url = link_to(member, artifact_id)

    assert anonymous.get(url).content == b"Mine."
    assert anonymous.head(url).headers["content-length"] == "5"
    path = url.partition("?")[0]
    garbage = [f"{path}?link={link}" for link in ("A", "AAE", "é", "A" * 90)]
    for wrong in (url.replace(artifact_id, another), url[:-4], *garbage):
        assert refusal(anonymous.get(wrong)) == UNAUTHENTICATED
    answer(member.delete(f"/api/artifacts/{artifact_id}"))
    assert refusal(anonymous.get(url)) == refusal(download(member, artifact_id)) == NOT_FOUND


def test_a_link_expires(member, anonymous):
    artifact_id = stored(member)
    url = link_to(member, artifact_id, expiresInSeconds=1)

    eventually(lambda: anonymous.get(url).status_code == 401)
    for seconds in (0, 901):
        asked = member.post(
            f"/api/artifacts/{artifact_id}/links", json={"expiresInSeconds": seconds}
        )
        assert refusal(asked) == (400, "INVALID_INPUT")


def test_a_link_stops_with_its_makers_access(mesh, actor, anonymous):
    owner, reader = actor(), actor("archivist")
    artifact_id = stored(owner)
    owners, readers = link_to(owner, artifact_id), link_to(reader, artifact_id)
    assert anonymous.get(owners).status_code == anonymous.get(readers).status_code == 200

    mesh.admin.set_roles(reader)
    assert refusal(anonymous.get(readers)) == NOT_FOUND
    answer(mesh.admin.patch(f"/api/admin/actors/{owner.actor_id}", json={"disabled": True}))
    assert refusal(anonymous.get(owners)) == UNAUTHENTICATED


def test_each_use_is_audited(mesh, actor, anonymous):
    owner, reader = actor(), actor("archivist")
    artifact_id = stored(owner, b"Five.", fileName="private.txt")
    answer(reader.get(f"/api/artifacts/{artifact_id}"))
    anonymous.get(link_to(reader, artifact_id))
    answer(owner.delete(f"/api/artifacts/{artifact_id}"))

    sql = "SELECT action, actor_id, facts FROM session_store.audit WHERE target = $1 ORDER BY at"
    assert mesh.sql(sql, artifact_id) == [
        ("artifact.create", owner.actor_id, '{"sizeBytes":5}'),
        ("artifact.read", reader.actor_id, ""),
        ("artifact.link", reader.actor_id, ""),
        ("artifact.download", reader.actor_id, '{"byLink":true}'),
        ("artifact.delete", owner.actor_id, ""),
    ]


class Unreadable(io.RawIOBase):
    def read(self, _):
        raise OSError("The disk is gone.")


def test_the_client(mesh, member, anonymous, tmp_path):
    path = tmp_path / "dent.png"
    path.write_bytes(noise(MIB + 1))

    with Client.local(mesh.data_dir, member.token) as client:
        made = client.upload_artifact(path)
        assert (made.file_name, made.media_type) == ("dent.png", "image/png")
        assert b"".join(client.download_artifact(made.artifact_id)) == path.read_bytes()
        link = client.create_artifact_link(made.artifact_id)
        assert anonymous.get(link.url).content == path.read_bytes()
        with pytest.raises(OSError, match="disk is gone"):
            client.upload_artifact(Unreadable())
        with pytest.raises(BackstayError, match="media type"):
            client.upload_artifact(bytes(8 * MIB), media_type="nonsense")
        assert [*client.list_artifacts()] == [client.get_artifact(made.artifact_id)] == [made]
        client.delete_artifact(made.artifact_id)
        with pytest.raises(BackstayError, match="NOT_FOUND"):
            next(client.download_artifact(made.artifact_id))


async def test_the_asynchronous_client(mesh, member):
    content = noise(MIB + 1)

    async with AsyncClient.local(mesh.data_dir, member.token) as client:
        made = await client.upload_artifact(io.BytesIO(content))
        assert (
            b"".join([part async for part in client.download_artifact(made.artifact_id)]) == content
        )
        with pytest.raises(OSError, match="disk is gone"):
            await client.upload_artifact(Unreadable())
        with pytest.raises(BackstayError, match="media type"):
            await client.upload_artifact(bytes(8 * MIB), media_type="nonsense")
        assert [each async for each in client.list_artifacts()] == [made]
        with pytest.raises(BackstayError, match="NOT_FOUND"):
            await anext(client.download_artifact(str(uuid.uuid4())))
