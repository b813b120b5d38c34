import pytest

from tests.artifacts.test_vision import OPERATIONS, project_in
from tests.support.scripted_model import ScriptedModel


@pytest.fixture(scope="module")
def own_model():
    """For runs that have no script, whose refusals the shared one would keep."""
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The usual one, and `own.inspect`, whose input names artifacts."""
    return project_in(tmp_path_factory.mktemp("project"), OPERATIONS)
