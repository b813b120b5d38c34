import uuid
from pathlib import Path

import pytest

from backstay.shared.limits import MIB

PROJECT = Path(__file__).with_name("project")


@pytest.fixture(autouse=True)
def _bubblewrap(monkeypatch):
    monkeypatch.setenv("BACKSTAY_FETCH_BUBBLEWRAP", "true")


@pytest.fixture(scope="package")
def mesh(new_mesh):
    limits = {"BACKSTAY_CODE_MEMORY_BYTES": 128 * MIB, "BACKSTAY_CODE_WORKSPACE_BYTES": 4 * MIB}
    with new_mesh(PROJECT, **limits) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


@pytest.fixture
def manager(mesh):
    with mesh.admin.new_actor("admin", tenant=f"tenant-{uuid.uuid4().hex}") as api:
        yield api
