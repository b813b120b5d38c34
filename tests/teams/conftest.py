import pytest

from tests.teams.support import PROJECT


@pytest.fixture(scope="package")
def mesh(new_mesh):
    with new_mesh(PROJECT, BACKSTAY_EMBEDDINGS="false") as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []
