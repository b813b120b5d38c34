"""What the command that saves a release and the test that opens it have in common."""

from pathlib import Path

from httpx import URL

from tests.support.api import Run, answer

PROJECT = Path(__file__).with_name("project")
RELEASES = Path(__file__).with_name("releases")
# A release's folder holds these.
DUMP, ARTIFACTS, NOTES = "database.dump", "artifacts", "notes.json"

# They guard nothing but these fixtures.
KEYS = {
    "BACKSTAY_ENCRYPTION_KEY": "a-throwaway-encryption-key-for-saved-test-databases",
    "BACKSTAY_ADMIN_TOKEN": "a-throwaway-admin-token-for-saved-test-databases",
}
FILE = bytes(range(256)) * 4


def read(api, path):
    """All of what is at a path. That of a search ends in its query."""
    route, _, query = path.partition("/search?query=")
    if query:
        best, *_ = answer(api.post(f"{route}/search", json={"query": query}))["results"]
        return best | {"score": None}  # Scores, and so the others' order, may change.
    if path.endswith("/events"):
        return run_at(api, path.removesuffix("/events")).events()
    whole = answer(api.get(path))
    while cursor := whole.pop("nextCursor", None):
        page = answer(api.get(URL(path).copy_set_param("cursor", cursor)))
        whole = {k: whole[k] + new if isinstance(new, list) else new for k, new in page.items()}
    return whole


def run_at(api, path):
    return Run(api, answer(api.get(path)))
