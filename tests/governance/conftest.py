import pytest

from tests.artifacts.test_vision import OPERATIONS, project_in
from tests.governance.doors import ORIGIN
from tests.support.scripted_model import ScriptedModel

_NODES = {
    "hear": {"type": "wait", "signal": "go", "timeout_seconds": 3600, "next": "done"},
    "done": {"type": "final", "output": {"text": "input.message"}},
}
LISTEN = {"workflow": {"start": "hear", "nodes": _NODES}}
PILOT = {"route": "agent.fast", "client": {"origins": [ORIGIN], "tools": ["click"]}}
TEAM = {"foreman": {"engine": "mock", "team": {"hand": "own.hand"}}, "hand": {"engine": "mock"}}


@pytest.fixture(scope="module")
def own_model():
    """For runs that have no script, whose refusals the shared one would keep."""
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The usual one, and `own.inspect`, whose input names artifacts, and a workflow."""
    return project_in(
        tmp_path_factory.mktemp("project"), OPERATIONS | TEAM | {"listen": LISTEN, "pilot": PILOT}
    )
