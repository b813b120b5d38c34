"""`backstay engines`."""

import sys

import typer

from backstay.cli.remote import AsJson, MeshDir, connected, show

_COLUMNS = "id", "available", "command", "wire_api", "governed", "capabilities", "models"

app = typer.Typer(help="See the engines that an operation may name.", no_args_is_help=True)


@app.command("list")
def list_engines(data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List the engines, and which are installed."""
    with connected(data_dir) as client:
        show(client.list_engines(), *_COLUMNS, as_json=as_json)


@app.command("show")
def show_engine(engine_id: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Show what one can do, and what happens where it cannot."""
    with connected(data_dir) as client:
        engines = {each.id: each for each in client.list_engines()}
    if engine_id not in engines:
        sys.exit(f"There is no such engine. They are {', '.join(engines)}.")
    engine = engines[engine_id]
    show(engine, *_COLUMNS, as_json=as_json)
    if not as_json:
        notes = [f"No {each.capability}: {each.instead}" for each in engine.fallbacks]
        for note in filter(None, (engine.why_unavailable, engine.not_governed, *notes)):
            print(note)
