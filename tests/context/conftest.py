import pytest

from tests.context.support import PROJECT, SERVICE_TOKEN


@pytest.fixture(scope="package")
def mesh(new_mesh):
    with new_mesh(PROJECT, BACKSTAY_SERVICE_TOKEN=SERVICE_TOKEN) as mesh:
        yield mesh
    errors = [record for record in mesh.log_records() if record["level"] == "error"]
    assert [record for record in errors if "source" not in record] == []
