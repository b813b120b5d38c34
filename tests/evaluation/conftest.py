import re
import shutil
import uuid
from pathlib import Path

import pytest

from backstay import AsyncClient, Client

MANUAL = (Path(__file__).parents[2] / "docs/evaluation.md").read_text()


@pytest.fixture(scope="package")
def project(tmp_path_factory):
    """Its judge is the manual's."""
    path = shutil.copytree(Path(__file__).with_name("project"), tmp_path_factory.mktemp("p") / "p")
    [judge] = re.findall(r"```yaml\n(# modules/grading.yaml.+?)```", MANUAL, re.DOTALL)
    (path / "modules/grading.yaml").write_text(judge)
    return path


@pytest.fixture(scope="package")
def mesh(new_mesh, project):
    with new_mesh(project, BACKSTAY_RELOAD_SECONDS=0.05) as mesh:
        yield mesh


@pytest.fixture
def admin(mesh):
    with Client.local(mesh.data_dir) as client:
        yield client


@pytest.fixture
def actor(admin):
    return admin.create_actor(f"actor-{uuid.uuid4().hex}", roles=["member"])


@pytest.fixture
async def client(mesh, actor):
    async with AsyncClient.local(mesh.data_dir, actor.token) as client:
        yield client
