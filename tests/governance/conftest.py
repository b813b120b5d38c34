import pytest

from tests.support.scripted_model import ScriptedModel


@pytest.fixture(scope="module")
def own_model():
    """For runs that have no script, whose refusals the shared one would keep."""
    with ScriptedModel() as model:
        yield model
