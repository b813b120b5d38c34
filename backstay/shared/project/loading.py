"""Composes a project in this process, keeping secrets from its module code."""

import os
from collections.abc import MutableMapping
from pathlib import Path

from backstay.shared.project.composition import Project, compose
from backstay.shared.project.config import provider_key_variables
from backstay.shared.secret_names import SECRET_VARIABLES


def load_without_secrets(directory: Path, *, require_keys: bool) -> Project:
    """Removes them from this process's environment for good."""
    environ = dict(os.environ)
    withhold_secrets(directory, os.environ)
    return compose(directory, environ, require_keys=require_keys)


def withhold_secrets(directory: Path, *environments: MutableMapping[str, str]) -> None:
    for environ in environments:
        for name in (*SECRET_VARIABLES, *provider_key_variables(directory)):
            environ.pop(name, None)
