import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest

from tests.support.mesh import PROJECT
from tests.support.temporal import BACKENDS
from tests.workflows import teams
from tests.workflows.flows import MODULE

MANUAL = Path(__file__).parents[2] / "docs" / "workflow-runs.md"


@pytest.fixture(scope="package")
def new_flows(new_mesh, tmp_path_factory):
    """Its project has the manual's example, as the manual has it."""

    def new(temporal=None, **options):
        path = tmp_path_factory.mktemp("workflows") / "project"
        shutil.copytree(Path(__file__).with_name("project"), path)
        shutil.copy(PROJECT / "modules" / "probe.py", path / "modules")
        (path / "modules" / "flows.yaml").write_text(json.dumps(MODULE, indent=1))
        (path / "modules" / "teams.yaml").write_text(json.dumps(teams.MODULE, indent=1))
        for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", MANUAL.read_text(), re.DOTALL):
            (path / name).write_text(text)
        mesh = new_mesh(path, **(temporal.new_variables() if temporal else {}), **options)
        mesh.project, mesh.temporal = path, temporal
        return mesh

    return new


@pytest.fixture(scope="package", params=BACKENDS)
def new_backend(request, new_flows):
    return partial(new_flows, request.param == "temporal" and request.getfixturevalue("temporal"))


@pytest.fixture(scope="package")
def backend(new_backend):
    with new_backend(BACKSTAY_RELOAD_SECONDS=0.2) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []


@pytest.fixture
def owner(backend):
    with backend.admin.new_actor("member") as api:
        yield api


@pytest.fixture
def reviewer(backend):
    with backend.admin.new_actor("reviewer") as api:
        yield api
