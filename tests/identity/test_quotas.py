"""No tenant can fill what all of them share."""

import pytest

from backstay.shared.limits import MAX_ACTORS_PER_TENANT
from tests.artifacts.support import MIB, let_time_pass, noise, stored, upload, uploads_of
from tests.support.api import refusal
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def mesh(new_mesh):
    with new_mesh(BACKSTAY_ARTIFACT_BYTES_PER_ACTOR=str(4 * MIB)) as mesh:
        yield mesh


def test_artifacts_stop_at_the_quota_until_some_are_deleted(mesh):
    content = noise(5 * MIB // 2)
    with mesh.admin.new_actor() as owner, mesh.admin.new_actor() as other:
        first = stored(owner, content)

        assert refusal(upload(owner, content)) == (413, "PAYLOAD_TOO_LARGE")
        stored(owner, noise(MIB))
        stored(other, content)
        assert owner.delete(f"/api/artifacts/{first}").is_success
        stored(owner, content)

        let_time_pass(mesh)
        eventually(lambda: len(uploads_of(mesh, owner)) == 2)
        assert refusal(upload(owner, noise(MIB))) == (413, "PAYLOAD_TOO_LARGE")


def test_only_the_operator_adds_actors_to_a_full_tenant(mesh):
    with mesh.admin.new_actor("admin", tenant="big") as manager:
        mesh.sql(
            """
            WITH next AS (
                UPDATE session_store.directory SET revision = revision + $1 RETURNING revision
            )
            INSERT INTO session_store.actors (id, tenant, roles, revision)
            SELECT 'crowd-' || n, 'big', '{}', revision - n FROM next, generate_series(0, $1 - 1) n
            """,
            MAX_ACTORS_PER_TENANT - 2,
        )
        manager.new_actor(tenant="big").close()

        response = manager.post("/api/admin/actors", json={"id": "one-more", "roles": []})

        assert refusal(response) == (400, "INVALID_INPUT")
        mesh.admin.new_actor(tenant="big").close()
