"""Tells whether a project's files have changed, without reading them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from backstay.shared.mcp_client.servers import PINS_FILE
from backstay.shared.project.skills import SKILLS_FOLDER

_SUFFIXES = (".py", ".yaml", ".yml", ".md", ".jinja", ".j2", PINS_FILE)
_NEVER_ENTERED = ("__pycache__", "node_modules")
_VIRTUAL_ENVIRONMENT = "pyvenv.cfg"

Fingerprint = frozenset[tuple[str, int, int, int]]


def fingerprint(project: Path, unwatched: Path | None) -> Fingerprint:
    """Links are followed, so that a swap of one, as under a ConfigMap, is a change."""
    entered = set()
    with suppress(OSError):
        if unwatched and not unwatched.samefile(project):
            entered.add(_identity(unwatched))
    skills = frozenset(_files(str(project / SKILLS_FOLDER), set(entered), ("",)))
    return skills.union(_files(str(project), entered, _SUFFIXES))


def _identity(folder: Path | str) -> tuple[int, int]:
    status = Path(folder).stat()
    return status.st_dev, status.st_ino


def _files(
    folder: str, entered: set[tuple[int, int]], suffixes: tuple[str, ...]
) -> Iterator[tuple[str, int, int, int]]:
    # What is removed during the look, or cannot be read, is simply not there.
    try:
        if (identity := _identity(folder)) in entered:
            return
        entered.add(identity)
        entries = {entry.name: entry for entry in os.scandir(folder)}
    except OSError:
        return
    if _VIRTUAL_ENVIRONMENT in entries and "backstay.yaml" not in entries:
        return
    for name, entry in sorted(entries.items()):
        if name.startswith(".") or name in _NEVER_ENTERED:
            continue
        with suppress(OSError):
            if entry.is_dir():
                yield from _files(entry.path, entered, suffixes)
            elif name.lower().endswith(suffixes):
                status = entry.stat()
                # Unlike the time of modification, no copy can set the time of change back.
                yield entry.path, status.st_ino, status.st_ctime_ns, status.st_size
