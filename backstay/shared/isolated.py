"""Starts a module of ours in a process of its own, to work on input that is not trusted."""

import asyncio
import os
import sys
from typing import Any

# It is given none of the service's secrets.
_INHERITED = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "PATH", "TMPDIR")


async def start_isolated(
    module: str, *arguments: object, **options: Any
) -> asyncio.subprocess.Process:
    """Its input is a pipe. `options` are those of `create_subprocess_exec`."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, *map(str, arguments)),
        env=inherited | {"HF_HUB_OFFLINE": "1"},
        stdin=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,  # A library's errors may quote the input.
        start_new_session=True,  # A signal for the service must not pass for the input's fault.
        **options,
    )
