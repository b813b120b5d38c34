"""The folder of a local model, which `backstay fetch-model` writes and the memory service reads."""

from pathlib import Path
from typing import Literal

import msgspec

from backstay.shared.settings import CannotStart, variable_of

GRAPH = "model.onnx"
TOKENIZER = "tokenizer.json"
MANIFEST = "encoder.json"  # Written last.

Job = Literal["embedding", "rerank"]


class Manifest(msgspec.Struct, frozen=True, rename="camel"):
    source: str
    job: Job
    most_tokens: int
    digest: str  # Of the other two files.


def read_manifest(directory: Path, job: Job) -> Manifest:
    variable = variable_of(f"{job}_dir")
    try:
        manifest = msgspec.json.decode((directory / MANIFEST).read_bytes(), type=Manifest)
        for name in (GRAPH, TOKENIZER):
            (directory / name).open("rb").close()
    except (OSError, msgspec.DecodeError) as error:
        problem = f"{variable} holds no readable model ({error})."
        raise CannotStart(f"{problem} Fill it with `backstay fetch-model`.") from None
    if manifest.job != job:
        raise CannotStart(f"{variable} holds {manifest.source}, which is no {job} model.")
    return manifest
