import pytest

from tests.sessions.support import Session


@pytest.fixture
def session(member, model):
    return Session(member, model)
