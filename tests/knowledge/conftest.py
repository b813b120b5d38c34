import uuid

import pytest

from tests.knowledge.support import Shelf


@pytest.fixture
def tenant():
    return f"tenant-{uuid.uuid4().hex}"


@pytest.fixture
def shelf(mesh, tenant):
    with mesh.admin.new_actor("admin", tenant=tenant) as api:
        yield Shelf(api)


@pytest.fixture
def reader(mesh, tenant):
    with mesh.admin.new_actor("member", tenant=tenant) as api:
        yield api
