"""Composes an edited project in a process of its own, where a hang or a crash harms no run."""

import asyncio
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from backstay.shared.limits import MAX_IMPORT_SECONDS
from backstay.shared.project import ProjectError, compose

_SOUND = b"sound"


async def try_out(directory: Path, environ: Mapping[str, str]) -> None:
    """Raises `ProjectError` unless the project composes."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "tool_host.trial", directory),
        env=environ,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    mend = "`backstay check` shows what it prints."
    try:
        async with asyncio.timeout(MAX_IMPORT_SECONDS):
            verdict, _ = await process.communicate()
    except TimeoutError:
        problem = f"Importing the modules took over {MAX_IMPORT_SECONDS} seconds."
        raise ProjectError(f"{directory}: {problem} {mend}") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if verdict != _SOUND:
        problem = f"Importing the modules ended the process, with status {process.returncode}."
        raise ProjectError(verdict.decode() or f"{directory}: {problem} {mend}")


def _main(directory: Path) -> None:
    with os.fdopen(os.dup(1), "wb") as verdict:
        os.dup2(2, 1)  # What a module prints is no part of it.
        try:
            compose(directory, dict(os.environ), require_keys=False)
        except ProjectError as problems:
            verdict.write(str(problems).encode(errors="replace"))
        else:
            verdict.write(_SOUND)
    os._exit(0)  # Without waiting for the threads that modules started.


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
