import pytest

from backstay.shared.models import ModelClient
from tests.support.scripted_model import ScriptedModel


@pytest.fixture(scope="package")
def model():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
async def client():
    async with ModelClient() as opened:
        yield opened
