"""Fetches the models that the memory service runs."""

from collections.abc import Mapping

from backstay.local import LocalError
from backstay.local.programs import cached, say

DEFAULT_MODEL = "ibm-granite/granite-embedding-107m-multilingual"

_CACHE_ENTRY = "granite-embedding-q8-1"  # Count up when the conversion changes.
_DIRECTORY = "BACKSTAY_EMBEDDING_DIR"


def default_embedding(environ: Mapping[str, str]) -> dict[str, str]:
    """The setting that a local mesh adds, unless the user has chosen or it cannot be fetched."""
    is_off = environ.get("BACKSTAY_EMBEDDINGS", "").lower() in ("0", "false", "no", "off")
    if is_off or environ.get(_DIRECTORY) or environ.get("BACKSTAY_EMBEDDING_URL"):
        return {}
    try:
        return {_DIRECTORY: str(cached(_CACHE_ENTRY, f"{__name__}.download", DEFAULT_MODEL))}
    except LocalError as problem:
        say(f"{problem}\nSearch goes by words alone until a later start has fetched the model.")
        return {}
