from dataclasses import replace

import pytest

from tests.engines.installs import folders_of, stand_ins
from tests.engines.trial import new_trial


@pytest.fixture(scope="package")
def shared_trial(tmp_path_factory):
    folders = [
        stand_ins(tmp_path_factory.mktemp("bin")),
        *folders_of("goose"),
        *folders_of("crush"),
    ]
    variables = {"BACKSTAY_MONITOR_LISTEN": "127.0.0.1:0", "BACKSTAY_MAX_ENGINE_PROCESSES": 3}
    with new_trial(tmp_path_factory.mktemp("mesh"), folders, **variables) as trial:
        yield trial


@pytest.fixture
def mock(shared_trial):
    return replace(shared_trial, engine="mock")


@pytest.fixture
def stand_in(shared_trial):
    return replace(shared_trial, engine="cursor")
