from pathlib import Path

import pytest

from tests.memory.users import User

MOST_BYTES = 64 * 1024


@pytest.fixture(scope="package")
def mesh(new_mesh):
    project = Path(__file__).with_name("project")
    with new_mesh(project, BACKSTAY_MEMORY_BYTES_PER_ACTOR=MOST_BYTES) as mesh:
        yield mesh
    errors = [record for record in mesh.log_records() if record["level"] == "error"]
    assert [record for record in errors if "adapter" not in record] == []


@pytest.fixture
def user(member, model):
    return User(member, model)
