"""Locked folders for files in the clear. What a crash leaves, the next start removes."""

import fcntl
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

# A run's own files, or the homes and workspaces of an agent server's engines.
Kind = Literal["run", "engines"]


def locked_folder(kind: Kind) -> tuple[Path, int]:
    """A new one, and the descriptor that holds its lock."""
    made = Path(tempfile.mkdtemp())
    fcntl.flock(lock := os.open(made, os.O_RDONLY), fcntl.LOCK_EX)
    # Named only now, so that it is never taken for an abandoned one.
    return made.rename(made.with_name(f"backstay-{kind}-{secrets.token_hex(6)}")), lock


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder, lock = locked_folder("run")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


def remove_abandoned(kind: Kind) -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"backstay-{kind}-{'[0-9a-f]' * 12}"):
        with suppress(OSError):  # It is in use, or someone else's.
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(folder)
            finally:
                os.close(lock)


def remove(folder: Path) -> None:
    """An engine may have left folders that are read-only, or deeper than Python can walk."""
    if folder.exists():
        for command in (["chmod", "-Rf", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, folder], stderr=subprocess.DEVNULL)
