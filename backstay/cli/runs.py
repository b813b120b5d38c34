"""`backstay runs` and `backstay operations`."""

from itertools import islice
from typing import Annotated, Any

import typer

from backstay.cli.remote import (
    AsJson,
    Limit,
    MeshDir,
    as_rest,
    connected,
    error_json,
    print_json,
    show,
)
from backstay.errors import BackstayError

app = typer.Typer(help="List, read, watch and cancel runs.", no_args_is_help=True)
operations = typer.Typer(help="List what you may run.", no_args_is_help=True)

_COLUMNS = ("run_id", "status", "operation_key", "actor_id", "created_at")


@app.command("list")
def list_runs(
    status: Annotated[str | None, typer.Option(help="Such as failed or awaiting-approval.")] = None,
    operation: str | None = None,
    actor: str | None = None,
    limit: Limit = 20,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """List the runs that you may read, newest first."""
    filters: dict[str, Any] = {"status": status, "operation_key": operation, "actor_id": actor}
    with connected(data_dir) as client:
        runs = client.list_runs(**filters, page_size=min(limit, 100))
        show(islice(runs, limit), *_COLUMNS, as_json=as_json)


@app.command("show")
def show_run(run_id: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Show a run, with its output or its error if it has ended."""
    ending: dict[str, Any] = {}
    with connected(data_dir) as client:
        info = (run := client.run(run_id)).info()
        try:
            ending = {"output": run.result()} if info.ended_at else {}
        except BackstayError as error:
            ending = {"error": error_json(error)}
    if as_json:
        print_json(as_rest(info) | ending)
        return
    show(info, *_COLUMNS, "ended_at", "session_id")
    for value in ending.values():
        print_json(value)


@app.command()
def watch(run_id: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Print a run's events from its start to its end. With --json, one object a line."""
    from backstay.cli.transcript import Transcript

    transcript = Transcript()
    with connected(data_dir) as client:
        for event in client.run(run_id).events():
            if as_json:
                print_json({"type": event.type, **as_rest(event)}, indent=None)
            else:
                transcript.show(event)


@app.command()
def cancel(
    run_id: str, reason: str | None = None, data_dir: MeshDir = None, as_json: AsJson = False
) -> None:
    """End a run. A command that has started is left to finish."""
    with connected(data_dir) as client:
        show(client.run(run_id).cancel(reason), *_COLUMNS, as_json=as_json)


@operations.command("list")
def list_operations(data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List the operations that you may run."""
    columns = ("operation_key", "takes_message", "has_effects", "description")
    with connected(data_dir) as client:
        show(client.list_operations(), *columns, as_json=as_json)


@operations.command("show")
def show_operation(operation: str, data_dir: MeshDir = None) -> None:
    """Print an operation as JSON, with the schemas of its input and output."""
    with connected(data_dir) as client:
        show(client.get_operation(operation), as_json=True)
