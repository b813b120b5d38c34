import pytest

from backstay.starter import write_starter


@pytest.fixture
def starter(tmp_path):
    write_starter(tmp_path / "my agents")
    return tmp_path / "my agents"
