"""`backstay init` and `backstay check`."""

import shlex
import sys
from pathlib import Path

from backstay.cli.common import ProjectDir, load_dotenv, own_command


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


def check(directory: ProjectDir = Path()) -> None:
    """Compose a project without serving it, and name what is wrong."""
    from backstay.shared.project import ProjectError
    from backstay.shared.project.loading import load_without_secrets

    load_dotenv(directory)
    try:
        release = load_without_secrets(directory, require_keys=True).release
    except ProjectError as problems:
        sys.exit(str(problems))
    for operation in release.operations.values():
        print(f"{operation.key}: tools {', '.join(operation.tools) or 'none'}")
    for route, names in release.routes.items():
        if not any(release.deployments[name].endpoint for name in names):
            warning = (
                f"The route {route} has no deployment with an endpoint, so its runs will fail."
            )
            print(warning, file=sys.stderr)
    print("The project is sound.")
