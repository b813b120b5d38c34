from pathlib import Path

import pytest

from backstay.local import LocalError
from backstay.local.models import folder_of
from backstay.local.programs import run_filler
from backstay.shared.runtimes.model_names import LocalModel

FETCHER = "tests.runtimes.test_models"


def test_offline_a_model_is_a_folder_or_was_fetched_before(tmp_path, monkeypatch):
    monkeypatch.setenv("BACKSTAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    fetched = folder_of(LocalModel("owner/first", FETCHER))
    assert (fetched / "name").read_text() == "owner/first"

    monkeypatch.setenv("BACKSTAY_OFFLINE", "true")
    assert folder_of(LocalModel("owner/first", FETCHER)) == fetched
    assert folder_of(LocalModel(str(fetched), FETCHER)) == fetched
    with pytest.raises(LocalError, match="BACKSTAY_OFFLINE is set"):
        folder_of(LocalModel("owner/second", FETCHER))
    with pytest.raises(LocalError, match="no folder"):
        folder_of(LocalModel(str(tmp_path / "absent"), FETCHER))


if __name__ == "__main__":
    run_filler(lambda folder, name: (folder / "name").write_text(name))
