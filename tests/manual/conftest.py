import pytest

from backstay.local.models import folder_of
from tests.cli.commands import backstay, output
from tests.manual.reader import Reader
from tests.manual.site import WEBHOOK_SECRET, Office, Shopkeeper, write_project
from tests.speech.support import TINY


@pytest.fixture(scope="package")
def shopkeeper():
    with Shopkeeper() as model:
        yield model
    assert model.refusals == []


@pytest.fixture(scope="package")
def office():
    with Office() as office:
        yield office


@pytest.fixture(scope="package")
def mesh(new_mesh, tmp_path_factory, shopkeeper, office):
    folder_of(TINY)
    project = write_project(tmp_path_factory.mktemp("project"), office)
    variables = {"MODEL_URL": shopkeeper.url, "CRM_WEBHOOK_SECRET": WEBHOOK_SECRET}
    output(backstay("mcp", "pin", project, **variables))
    variables["BACKSTAY_ENGINE_PATH"] = tmp_path_factory.mktemp("no-engines")
    with new_mesh(project, BACKSTAY_RUNTIMES="documents,speech", **variables) as mesh:
        mesh.project = project
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


@pytest.fixture
def reader(tmp_path, mesh):
    return Reader(tmp_path, mesh)
