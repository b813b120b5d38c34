"""Where the files of a local model are: in a folder of the operator's, or in the cache."""

import hashlib
import re
from pathlib import Path

from backstay.local import LocalError
from backstay.local.programs import cached
from backstay.shared.runtimes.model_names import LocalModel


def folder_of(model: LocalModel) -> Path:
    """It blocks while it fetches one that the cache lacks."""
    if model.is_folder:
        if not Path(model.name).is_dir():
            raise LocalError(f"There is no folder {model.name}.")
        return Path(model.name)
    digest = hashlib.sha256(repr(model).encode()).hexdigest()[:8]
    entry = f"{re.sub('[^A-Za-z0-9.]+', '-', model.name)[-80:]}-{digest}"
    return cached(entry, model.fetcher, model.name)
