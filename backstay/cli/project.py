"""`backstay init` and `backstay check`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from backstay.cli.common import ProjectDir, load_dotenv, own_command

if TYPE_CHECKING:
    from backstay.shared.release import Release


def init(directory: ProjectDir) -> None:
    """Write the starter project."""
    from backstay.starter import write_starter

    try:
        written = write_starter(directory)
    except FileExistsError as error:
        sys.exit(f"{error.filename} exists, so nothing was written. Give another directory.")
    except OSError as error:
        sys.exit(f"Cannot write the project: {error}")
    for path in written:
        print(f"Wrote {path}")
    print("\nServe it on any OpenAI-compatible model server:\n")
    print(f"  MODEL_URL=... MODEL_NAME=... {own_command()} serve {shlex.quote(str(directory))}")


def composed(directory: Path, *, require_keys: bool) -> "Release":
    """Exits with the project's mistakes, if it has any."""
    from backstay.shared.project import ProjectError
    from backstay.shared.project.loading import load_without_secrets

    load_dotenv(directory)
    try:
        return load_without_secrets(directory, require_keys=require_keys).release
    except ProjectError as problems:
        sys.exit(str(problems))


def check(directory: ProjectDir = Path()) -> None:
    """Compose a project without serving it, and name what is wrong."""
    release = composed(directory, require_keys=True)
    for operation in release.agent_operations.values():
        kind, tools = "tools", operation.tools
        if operation.client:
            kind, tools = "client tools", operation.client.tools
        print(f"{operation.key}: {kind} {', '.join(tools) or 'none'}")
    for route, names in release.routes.items():
        if not any(release.deployments[name].endpoint for name in names):
            warning = (
                f"The route {route} has no deployment with an endpoint, so its runs will fail."
            )
            print(warning, file=sys.stderr)
    print("The project is sound.")
