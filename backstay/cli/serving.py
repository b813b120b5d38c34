"""`backstay serve`, `token`, `start` and `migrate`."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from backstay.cli.common import DATA_DIR, ProjectDir, load_dotenv, until_signalled
from backstay.local.data_dir import MESH_FILE
from backstay.local.services import Service

DataDir = Annotated[Path, typer.Option(help="Where the database, secrets and mesh.json live.")]


def serve(
    directory: ProjectDir = Path(),
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8080,
    host: Annotated[str, typer.Option(help="Where the gateway listens.")] = "127.0.0.1",
    data_dir: DataDir = DATA_DIR,
    replicas: Annotated[int, typer.Option(min=1, max=8, help="Of each but the gateway.")] = 1,
) -> None:
    """Serve a project on this machine, with a private PostgreSQL unless DATABASE_URL is set."""
    from backstay.local.mesh import MeshOptions, running_mesh

    load_dotenv(directory)
    options = MeshOptions(directory, data_dir, host, port, replicas)
    with until_signalled(), running_mesh(options) as mesh:
        print(f"Serving on {mesh.url}. The admin token is in {data_dir / MESH_FILE}.", flush=True)
        print("`backstay console` prints a link that signs you in to the console.", flush=True)
        mesh.supervise()


def token(data_dir: DataDir = DATA_DIR) -> None:
    """Print the admin token of the mesh on this machine."""
    try:
        print(json.loads((data_dir / MESH_FILE).read_bytes())["adminToken"])
    except OSError as error:
        sys.exit(f"No mesh is running in {data_dir}: {error.strerror}. Give its --data-dir.")


def start(service: Service) -> None:
    """Run one service in the foreground, configured by the environment."""
    os.execv(sys.executable, service.command)


def migrate() -> None:
    """Bring the database at DATABASE_URL up to date. Services also do so as they start."""
    from backstay.shared.storage.setup import prepare_all_schemas

    prepare_all_schemas()
