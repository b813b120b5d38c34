"""Where engines' homes and workspaces are kept. Each agent server locks a folder of its own."""

import fcntl
import os
import secrets
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "backstay-engines-"


def own_folder() -> Path:
    """The lock lasts as long as this process."""
    made = Path(tempfile.mkdtemp())
    fcntl.flock(os.open(made, os.O_RDONLY), fcntl.LOCK_EX)
    return made.rename(made.with_name(_PREFIX + secrets.token_hex(6)))


def remove_the_abandoned() -> None:
    """Those of agent servers that were killed. They hold conversations, which are not sealed."""
    for folder in Path(tempfile.gettempdir()).glob(_PREFIX + "[0-9a-f]" * 12):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(folder)
            finally:
                os.close(descriptor)


def remove(folder: Path) -> None:
    """An engine may have left folders that are read-only, or deeper than Python can walk."""
    if folder.exists():
        for command in (["chmod", "-Rf", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, folder], stderr=subprocess.DEVNULL)
