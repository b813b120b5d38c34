from pathlib import Path

import pytest

from backstay.local.models import folder_of
from tests.speech.support import TINY

PROJECT = Path(__file__).with_name("project")


@pytest.fixture(scope="session")
def mesh(new_mesh):
    folder_of(TINY)
    with new_mesh(PROJECT, BACKSTAY_RUNTIMES="speech") as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []
