import pytest

from tests.support.scripted_model import ScriptedModel


@pytest.fixture(scope="package")
def model():
    with ScriptedModel() as server:
        yield server
