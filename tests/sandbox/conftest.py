import pytest


@pytest.fixture(autouse=True)
def _bubblewrap(monkeypatch):
    monkeypatch.setenv("BACKSTAY_FETCH_BUBBLEWRAP", "true")
