"""`backstay console`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from backstay.cli.common import DATA_DIR
from backstay.cli.remote import ADDRESS, MeshDir, connected
from backstay.local.data_dir import MESH_FILE


def console(
    url: Annotated[
        str | None, typer.Option(help=f"The gateway's. It is needed with ${ADDRESS}.")
    ] = None,
    data_dir: MeshDir = None,
) -> None:
    """Print a link that signs you in to the console, once."""
    print(sign_in_link(data_dir if url else data_dir or DATA_DIR, url))


def sign_in_link(data_dir: Path | None, url: str | None) -> str:
    """Its secret is the fragment, which a browser sends to no server."""
    with connected(data_dir) as client:
        token = client.create_sign_in_link().token
    url = url or json.loads(((data_dir or DATA_DIR) / MESH_FILE).read_bytes())["url"]
    return f"{url.rstrip('/')}/console/#link={token}"
