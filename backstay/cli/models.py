"""`backstay models`."""

import os
import sys
from pathlib import Path

import typer

from backstay.cli.common import ProjectDir
from backstay.cli.project import composed
from backstay.local import LocalError
from backstay.local.programs import OFFLINE
from backstay.local.services import Service, chosen_runtimes

app = typer.Typer(help="The models that run on this machine.", no_args_is_help=True)


@app.command()
def pull(directory: ProjectDir = Path()) -> None:
    """Fetch the local models that a project uses, so that serving it downloads none."""
    from backstay.local.encoders import DEFAULT_MODEL, default_embedding, uses_default_embedding
    from backstay.local.models import folder_of

    release = composed(directory, require_keys=False)
    os.environ.pop(OFFLINE, None)
    wanted = {
        Service.DOCUMENT_SERVICE: release.documents.local_models,
        Service.SPEECH_SERVICE: release.speech.local_models,
    }
    try:
        if uses_default_embedding(os.environ):
            print(f"{DEFAULT_MODEL}: {default_embedding()}")
        for service in chosen_runtimes(os.environ):
            for model in dict.fromkeys(wanted[service]):
                print(f"{model.name}: {folder_of(model)}")
    except LocalError as problem:
        sys.exit(str(problem))
