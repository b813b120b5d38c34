"""What a sandbox has to show for an installed program to run."""

import errno
import os
import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Program:
    # The file itself, then its interpreter if it names one.
    files: tuple[Path, ...]
    readable: tuple[Path, ...]

    @property
    def search_path(self) -> str:
        """Its PATH in there."""
        interpreters = [str(each.parent) for each in self.files[1:]]
        return os.pathsep.join([*interpreters, "/usr/local/bin", "/usr/bin", "/bin"])


def find_program(command: str, search_path: str) -> Program:
    """Raises FileNotFoundError, whose `filename` is the command or its interpreter."""
    files = [_which(command, search_path)]
    with files[0].open("rb") as file:
        first_line = file.readline(256).decode(errors="replace")
    if first_line.startswith("#!/usr/bin/env ") and (words := first_line.split()[1:]):
        interpreter = next((word for word in words if word[0] != "-"), words[0])
        files.append(_which(interpreter, search_path + os.pathsep + os.defpath))
    return Program(tuple(files), tuple(each for file in files for each in installation_of(file)))


def installation_of(file: Path) -> list[Path]:
    """Only folders that a package manager has made: ~/.local, say, holds much else."""
    if packages := [each for each in file.parents if each.name == "node_modules"]:
        return packages[-1:]
    prefix = file.parent.parent
    if _is_in_virtual_environment(file):
        return [prefix, (prefix / "bin/python").resolve().parent.parent]
    return [prefix if (prefix / "conda-meta").is_dir() else file]


def _which(command: str, search_path: str) -> Path:
    if not (found := shutil.which(command, path=search_path)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), command)
    file = Path(found).parent.resolve() / Path(found).name
    # Python finds its environment by the link that started it.
    return file if _is_in_virtual_environment(file) else file.resolve()


def _is_in_virtual_environment(file: Path) -> bool:
    return (file.parent.parent / "pyvenv.cfg").exists()
