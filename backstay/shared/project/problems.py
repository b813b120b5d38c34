"""Where each mistake in a project is, and the one error that lists them all."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class ProjectError(Exception):
    """A project that cannot be served. Each line is `file:line: what is wrong. The mend.`"""


class Problems:
    """The mistakes found so far. Reading goes on after each, so that one pass finds them all."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._found: dict[tuple[str, int, str], None] = {}

    def place(self, file: Path | str, line: int = 1) -> "Place":
        """A line of a file, which is shown under the directory as the user spelled it."""
        path, root = Path(file), self._directory.absolute()
        if path.is_relative_to(root):
            path = self._directory / path.relative_to(root)
        return Place(self, str(path), line)

    def add(self, file: str, line: int, message: str) -> None:
        self._found[file, line, " ".join(message.split())] = None

    def raise_any(self) -> None:
        if self._found:
            ordered = sorted(self._found, key=lambda problem: problem[:2])
            raise ProjectError("\n".join(f"{file}:{line}: {text}" for file, line, text in ordered))


class Place:
    """Where a value was written. Places form a tree with the shape of the values."""

    def __init__(self, problems: Problems, file: str, line: int, label: str = "The file") -> None:
        self._problems = problems
        self._parts: dict[str | int, Place] = {}
        self._reported = False
        self.file = file
        self.line = line
        self.label = label
        self.unquoted = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def at(self, key: str | int, line: int | None = None) -> "Place":
        """The place of a field or an item: on this line, unless it was first given its own."""
        if key not in self._parts:
            label = f"Item {key + 1} of {self.label}" if isinstance(key, int) else f"`{key}`"
            self._parts[key] = Place(self._problems, self.file, line or self.line, label)
        return self._parts[key]

    def beside(self, line: int | None = None) -> "Place":
        """A new place in the same file, for a mistake that is not in this one's value."""
        return Place(self._problems, self.file, line or self.line, self.label)

    def whole(self, label: str) -> "Place":
        """One place for every part of a value that was generated from this one."""
        return _Whole(self._problems, self.file, self.line, label)

    def called(self, label: str) -> "Place":
        """This place, under the name that messages should give it."""
        self.label = label
        return self

    def claim(self, kind: str, key: str, taken: dict[str, "Place"]) -> bool:
        """Record that `key` is declared here, or report that it is taken."""
        first = taken.setdefault(key, self)
        if first is not self:
            self.report(f"The {kind} `{key}` is already declared at {first}. Rename one of them.")
        return first is self

    def report(self, message: str) -> None:
        """Record a mistake. Only a value's first counts, since any others follow from it."""
        if not self._reported:
            self._reported = True
            self._problems.add(self.file, self.line, message)


class _Whole(Place):
    def at(self, key: str | int, line: int | None = None) -> Place:
        return self

    def called(self, label: str) -> Place:
        return self


def suggest(name: str, known: Iterable[str], otherwise: str) -> str:
    """The mend for a name that does not exist."""
    close = difflib.get_close_matches(name, sorted(known), n=1, cutoff=0.7)
    return f"Did you mean `{close[0]}`?" if close else otherwise


def first_line(error: object) -> str:
    """The start of someone else's message, as a sentence."""
    line = str(error).strip().partition("\n")[0]
    return line if line.endswith((".", "?")) else f"{line.rstrip(': ')}."
