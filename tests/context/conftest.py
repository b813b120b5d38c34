from pathlib import Path

import pytest

from tests.context.support import SERVICE_TOKEN


@pytest.fixture(scope="package")
def mesh(new_mesh):
    project = Path(__file__).with_name("project")
    with new_mesh(project, BACKSTAY_SERVICE_TOKEN=SERVICE_TOKEN) as mesh:
        yield mesh
    errors = [record for record in mesh.log_records() if record["level"] == "error"]
    assert [record for record in errors if "source" not in record] == []
