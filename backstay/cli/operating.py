"""`backstay doctor`, `fetch-model` and `rotate-key`."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from backstay.cli.common import DATA_DIR, load_dotenv
from backstay.local import LocalError
from backstay.local.data_dir import MESH_FILE
from backstay.local.encoders import DEFAULT_MODEL
from backstay.local.services import Service


def doctor(
    directory: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="The project's directory, if not this one."),
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help=f"That of a local mesh, if not {DATA_DIR}.")
    ] = None,
) -> None:
    """Name what is wrong with a project, its settings, its services and its database."""
    # gRPC would log each failed handshake, between the lines that explain them.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from backstay.doctor.examination import examine

    # What was asked for must be there. The defaults are looked at only if they are.
    if directory is None and (named := os.environ.get("BACKSTAY_PROJECT")):
        directory = Path(named)
    if directory is None and any(Path().glob("backstay.y*ml")):
        directory = Path()
    deployed = os.environ.get(Service.SESSION_STORE.address_variable)
    if data_dir is None and not deployed and (DATA_DIR / MESH_FILE).exists():
        data_dir = DATA_DIR
    if directory:
        load_dotenv(directory)

    verdicts: Counter[str] = Counter()
    for finding in examine(directory, data_dir):
        print(finding, flush=True)
        verdicts[finding.verdict] += 1
    print(f"Faults: {verdicts['fault']}. Warnings: {verdicts['warning']}.")
    if verdicts["fault"]:
        raise typer.Exit(1)


def fetch_model(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")],
    model: Annotated[
        str, typer.Option(help="A BERT or XLM-RoBERTa: its name on huggingface.co, or its folder.")
    ] = DEFAULT_MODEL,
) -> None:
    """Make the folder of an embedding or reranking model, for the memory service."""
    from backstay.local.encoders.download import fetch_encoder

    try:
        fetch_encoder(directory, model)
    except LocalError as problem:
        sys.exit(str(problem))
    print(f"Wrote {model} to {directory}.")


def rotate_key() -> None:
    """Move the database at DATABASE_URL from the previous encryption key to the current one."""
    from backstay.shared.storage.setup import rotate_all, run_command

    run_command(rotate_all)
