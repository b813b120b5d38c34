"""Fetches the models that the memory service runs."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backstay.local import LocalError
from backstay.local.programs import cache_dir, cached, say

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_CACHE_ENTRY = "minilm-embedding-q8-1"  # Count up when the conversion changes.
_DIRECTORY = "BACKSTAY_EMBEDDING_DIR"
_PATIENCE_SECONDS = 5


def default_embedding() -> Path:
    return cached(_CACHE_ENTRY, f"{__name__}.download", DEFAULT_MODEL)


def uses_default_embedding(environ: Mapping[str, str]) -> bool:
    is_off = environ.get("BACKSTAY_EMBEDDINGS", "").lower() in ("0", "false", "no", "off")
    return not (is_off or environ.get(_DIRECTORY) or environ.get("BACKSTAY_EMBEDDING_URL"))


class DefaultEmbedding:
    """Fetched while a local mesh starts, unless the user has chosen otherwise."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        from backstay.shared.encoder_files import MANIFEST  # It would slow `backstay --help`.

        self.settings: dict[str, str] = {}
        self._fetching = threading.Thread(target=_fetch, daemon=True)
        if not uses_default_embedding(environ):
            return
        directory = cache_dir() / _CACHE_ENTRY
        self.settings[_DIRECTORY] = str(directory)
        with suppress(OSError):  # The fetch says what is wrong with the cache.
            if (directory / MANIFEST).exists():
                return
        self.settings["BACKSTAY_EMBEDDING_AWAITED"] = "true"
        self._fetching.start()

    def wait_briefly(self) -> None:
        """On a good network, even the first search then goes by meaning."""
        if self._fetching.is_alive():
            self._fetching.join(_PATIENCE_SECONDS)
        if self._fetching.is_alive():
            say("Search goes by words alone until the embedding model has been downloaded.")


def _fetch() -> None:
    try:
        default_embedding()
    except LocalError as problem:
        say(f"{problem}\nSearch goes by words alone until a later start has fetched the model.")
    else:
        say("The embedding model is ready.")
