import shutil
from pathlib import Path

import pytest

from tests.fronts.remote_agent import KEY, RemoteAgent
from tests.support.mesh import PROJECT


@pytest.fixture(scope="package")
def remote():
    with RemoteAgent() as agent:
        yield agent


@pytest.fixture(scope="package")
def site(new_mesh, tmp_path_factory, remote):
    path = tmp_path_factory.mktemp("fronts") / "project"
    shutil.copytree(Path(__file__).with_name("project"), path)
    shutil.copy(PROJECT / "modules" / "probe.py", path / "modules")
    with new_mesh(path, HELPER_URL=remote.url, HELPER_KEY=KEY, BACKSTAY_DRAIN_SECONDS=1) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []
    assert KEY not in mesh.log.read_text()


@pytest.fixture
def user(site):
    with site.admin.new_actor("member") as api:
        yield api


@pytest.fixture
def reviewer(site):
    with site.admin.new_actor("member", "reviewer") as api:
        yield api
