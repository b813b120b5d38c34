import random
import socket
from contextlib import contextmanager

from tests.support.api import answer

MIB = 1024 * 1024


def noise(size):
    return random.Random(size).randbytes(size)


def upload(api, content, media_type="application/octet-stream", **query):
    return api.post(
        "/api/artifacts", content=content, headers={"Content-Type": media_type}, params=query
    )


def stored(api, content=b"Some bytes.", *arguments, **query):
    """The id of a new artifact."""
    return answer(upload(api, content, *arguments, **query), 201)["artifactId"]


def download(api, artifact_id):
    return api.get(f"/api/artifacts/{artifact_id}/content")


@contextmanager
def raw_upload(api, declared_bytes):
    """A connection that has sent an upload's headers, and none of its body."""
    with socket.create_connection((api.base_url.host, api.base_url.port), timeout=20) as connection:
        connection.sendall(
            f"POST /api/artifacts HTTP/1.1\r\nHost: backstay\r\nAuthorization: Bearer {api.token}"
            f"\r\nContent-Length: {declared_bytes}\r\n\r\n".encode()
        )
        yield connection


def uploads_of(mesh, api):
    """The ids of all that the store has rows for."""
    sql = "SELECT id::text FROM session_store.artifacts WHERE actor_id = $1"
    return [artifact_id for (artifact_id,) in mesh.sql(sql, api.actor_id)]


def let_time_pass(mesh):
    mesh.sql("UPDATE session_store.artifacts SET remove_at = now() WHERE remove_at IS NOT NULL")
