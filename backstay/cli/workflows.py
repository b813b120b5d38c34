"""`backstay workflows`: what a workflow expands to, and the schema for editors."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from backstay.cli.common import ProjectDir
from backstay.cli.project import composed

app = typer.Typer(help="Look at workflows.", no_args_is_help=True)


@app.command()
def show(
    key: Annotated[str, typer.Argument(help="The operation, as in module.name.")],
    directory: ProjectDir = Path(),
) -> None:
    """Print a workflow as YAML, with its patterns, subgraphs and defaults written out."""
    import msgspec
    import yaml

    operations = composed(directory, require_keys=False).operations
    graphs = {name: each.workflow for name, each in operations.items() if each.workflow}
    if key not in graphs:
        sys.exit(f"There is no workflow {key}. The project has {', '.join(graphs) or 'none'}.")
    written = json.loads(msgspec.json.encode(graphs[key]))
    print(yaml.safe_dump(written, sort_keys=False, allow_unicode=True), end="")


@app.command()
def schema() -> None:
    """Print the JSON Schema of a module's YAML file, for editors."""
    from backstay.shared.project.workflows.editors import module_schema

    print(json.dumps(module_schema(), indent=2))
