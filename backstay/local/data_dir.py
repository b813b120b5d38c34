"""The directory in which a local mesh keeps its secrets, its database and `mesh.json`."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from backstay.local import LocalError
from backstay.shared.secret_names import ADMIN_TOKEN, ENCRYPTION_KEY, SERVICE_TOKEN

MESH_FILE = "mesh.json"
POSTGRES_PASSWORD = "POSTGRES_PASSWORD"

_SECRETS_FILE = "secrets.json"
_GENERATED = (ADMIN_TOKEN, ENCRYPTION_KEY, SERVICE_TOKEN, POSTGRES_PASSWORD)


@contextmanager
def exclusive_use(data_dir: Path) -> Iterator[None]:
    try:
        if not data_dir.is_dir():
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            (data_dir / ".gitignore").write_text("*\n")  # It may be inside any repository.
        lock = (data_dir / "serve.lock").open("w")
    except OSError as error:
        raise LocalError(f"Cannot use {data_dir} as the data directory: {error}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = (
                f"A mesh is already running in {data_dir}. Stop it, or give another --data-dir."
            )
            raise LocalError(message) from None
        (data_dir / MESH_FILE).unlink(missing_ok=True)
        try:
            yield
        finally:
            (data_dir / MESH_FILE).unlink(missing_ok=True)


def load_secrets(data_dir: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Generated on first start. One that the environment sets takes a stored one's place."""
    path = data_dir / _SECRETS_FILE
    if not path.exists():
        if (data_dir / "postgres").exists():
            raise LocalError(f"{path} is missing, and the database beside it needs it. Restore it.")
        # Hex, since a command line takes a token that starts with a dash for an option.
        write_private(path, {name: secrets.token_hex(32) for name in _GENERATED})
    try:
        stored = json.loads(path.read_bytes())
        found = {name: str(stored[name]) for name in _GENERATED}
    except (ValueError, LookupError, TypeError):
        raise LocalError(f"{path} is damaged. Restore it from a backup.") from None
    given = (ADMIN_TOKEN, ENCRYPTION_KEY, SERVICE_TOKEN)
    return found | {name: environ[name] for name in given if environ.get(name)}


def write_private(path: Path, content: Mapping[str, Any]) -> None:
    """Readers see the old file or the new one, whole, also after a power cut."""
    draft = path.with_suffix(".new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        json.dump(content, file, indent=2)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
