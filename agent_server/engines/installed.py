"""Finds an engine's program. Listing, admitting and launching all ask here."""

import asyncio
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from backstay.errors import BackstayError, Code
from backstay.shared.engines import ENGINES, Registered


@dataclass(frozen=True, slots=True)
class Program:
    # The file itself, then its interpreter if it names one.
    files: tuple[Path, ...]
    # All that a sandbox has to show for them to run.
    readable: tuple[Path, ...]


class Installed:
    def __init__(self, search_path: str | None) -> None:
        self._search_path = search_path or os.environ.get("PATH", os.defpath)
        self._has_sandbox = False

    async def require(self, engine: str) -> None:
        await self.find(ENGINES[engine])

    async def find(self, engine: Registered) -> Program | None:
        """None if it needs none. Raises ENGINE_UNAVAILABLE."""
        if engine.command is None:
            return None
        program = await asyncio.to_thread(self._resolve, engine.name, engine.command)
        if not self._has_sandbox:
            from backstay.shared import sandbox

            if why := await sandbox.why_unavailable():
                raise BackstayError(Code.ENGINE_UNAVAILABLE, why)
            self._has_sandbox = True
        return program

    def _resolve(self, engine: str, command: str) -> Program:
        files = [_which(engine, command, self._search_path)]
        with files[0].open("rb") as file:
            first_line = file.readline(256).decode(errors="replace")
        if first_line.startswith("#!/usr/bin/env ") and (words := first_line.split()[1:]):
            interpreter = next((word for word in words if word[0] != "-"), words[0])
            files.append(_which(engine, interpreter, self._search_path + os.pathsep + os.defpath))
        return Program(tuple(files), tuple(each for file in files for each in _installation(file)))


def _which(engine: str, command: str, search_path: str) -> Path:
    if found := shutil.which(command, path=search_path):
        return Path(found).resolve()
    message = (
        f"The engine {engine} is not installed: the agent server finds no `{command}`. "
        "Install it, or add its folder to BACKSTAY_ENGINE_PATH."
    )
    raise BackstayError(Code.ENGINE_UNAVAILABLE, message)


def _installation(file: Path) -> list[Path]:
    """Only folders that a package manager has made: ~/.local, say, holds much else."""
    if packages := [each for each in file.parents if each.name == "node_modules"]:
        return packages[-1:]
    prefix = file.parent.parent
    if (prefix / "pyvenv.cfg").exists():
        return [prefix, (prefix / "bin/python").resolve().parent.parent]
    return [prefix if (prefix / "conda-meta").is_dir() else file]
