from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.forgetting.support import Desk, EchoingModel
from tests.support.mesh import Mesh


@pytest.fixture(scope="package")
def model():
    with EchoingModel() as model:
        yield model
    assert model.refusals == []


@pytest.fixture(scope="package")
def mesh(tmp_path_factory, model, probe_dir):
    project = Path(__file__).with_name("project")
    directory = tmp_path_factory.mktemp("mesh")
    variables = {"MODEL_URL": model.url, "PROBE_DIR": probe_dir}
    with Mesh(directory, project, BACKSTAY_MONITOR_LISTEN="127.0.0.1:0", **variables) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


@pytest.fixture
def desk(mesh, model, member, probe_dir):
    return Desk(mesh, model, member, probe_dir)


@pytest.fixture
def actor(mesh):
    with ExitStack() as stack:
        yield lambda *roles, **where: stack.enter_context(mesh.admin.new_actor(*roles, **where))
