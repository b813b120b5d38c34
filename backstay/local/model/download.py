"""Fills the cache with the demo's model. It runs as a program, for `programs.cached`."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils.tqdm import tqdm

from backstay.local import LocalError
from backstay.local.model.convert import convert
from backstay.local.model.server import FALLBACK_REPOSITORY, REPOSITORY, file_name
from backstay.local.programs import run_filler, say

_REFUSALS = (401, 403, 404)


def fetch_model(directory: Path) -> None:
    try:
        try:
            _fetch(REPOSITORY, directory)
        except Exception as error:
            if not _is_refusal(error):
                raise
            say(f"The hub refused {REPOSITORY}")
            _fetch(FALLBACK_REPOSITORY, directory)
    except Exception as error:  # The hub's client lets through those of several libraries.
        raise LocalError(
            f"Cannot fetch the model from huggingface.co: {error}\n"
            "Check the network and the free disk space (it takes 1.2 GB), "
            "or pass --model-url to use a model server of your own."
        ) from error


def _fetch(repository: str, directory: Path) -> None:
    say(f"Downloading {repository}, this once")
    with tempfile.TemporaryDirectory(dir=directory) as source:
        download = partial(hf_hub_download, repository, local_dir=source)
        download("config.json")
        download("tokenizer.json")
        download("model.safetensors", tqdm_class=_progress())
        say("Converting it for llama.cpp")
        convert(Path(source), directory / file_name(repository))


def _progress() -> Any:
    """A bar on a terminal. Elsewhere, where the hub's client shows nothing, a line at times."""
    if sys.stderr.isatty():
        return tqdm
    line = "{percentage:3.0f}% of {total_fmt}B\n"
    return partial(tqdm, bar_format=line, mininterval=5, disable=False)


def _is_refusal(error: BaseException) -> bool:
    # The client wraps a 403 in the error that it also raises when the network is down.
    return any(
        isinstance(reason, HfHubHTTPError) and reason.response.status_code in _REFUSALS
        for reason in (error, error.__cause__)
    )


if __name__ == "__main__":
    run_filler(fetch_model)
