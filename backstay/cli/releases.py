"""`backstay releases`."""

import sys
from itertools import islice

import typer

from backstay.cli.remote import AsJson, Limit, MeshDir, connected, show

app = typer.Typer(help="List releases, and choose the current one.", no_args_is_help=True)


@app.command("list")
def list_releases(
    limit: Limit = 20,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """List the releases, newest first."""
    with connected(data_dir) as client:
        show(islice(client.list_releases(), limit), as_json=as_json)


@app.command()
def activate(digest: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Make a release current. It changes no tool host's code."""
    with connected(data_dir) as client:
        show(client.activate_release(digest), as_json=as_json)


@app.command()
def status(data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Show what each tool host serves. The status is 1 if something is wrong."""
    with connected(data_dir) as client:
        found = client.get_project_status()
    if as_json:
        show(found, as_json=True)
    else:
        print(f"Current release: {found.release_digest or 'none'}")
        show(found.tool_hosts, "name", "release_digest", "read_at")
    if found.problems:
        sys.exit("\n".join(found.problems))
