import uuid

import pytest


@pytest.fixture
def api(mesh):
    with mesh.admin.new_actor("admin", tenant=f"tenant-{uuid.uuid4().hex}") as api:
        yield api
