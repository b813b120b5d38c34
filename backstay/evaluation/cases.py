"""Data sets: JSON Lines and CSV, read into cases."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from backstay.errors import BackstayError, Code

_JSON_COLUMN = "_json"
_INPUT_COLUMNS = {"input", "input_json"}
_MAX_CELL = 2**24
_PROBLEMS_SHOWN = 20

Row = tuple[int, Any]  # Its first line, and its fields or else what is wrong with it.


@dataclass(frozen=True)
class Case:
    """`fields` has the row's other fields, and `place` its file and line."""

    id: str
    input: Any
    expected: Any = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    place: str = field(default="", compare=False)

    @property
    def run_input(self) -> Any:
        return {"message": self.input} if isinstance(self.input, str) else self.input


def unusable(*problems: str) -> BackstayError:
    shown = list(problems[:_PROBLEMS_SHOWN])
    if more := len(problems) - len(shown):
        shown.append(f"And {more} more.")
    return BackstayError(Code.INVALID_INPUT, "\n".join(shown))


def read_cases(path: str | PathLike[str], *, encoding: str = "utf-8-sig") -> list[Case]:
    """Every case of a file, or else INVALID_INPUT, which names each bad row by its line."""
    path = Path(path)
    read = _READERS.get(path.suffix.lower())
    if read is None:
        raise unusable(f"{path}: A data set's name ends in one of: {', '.join(_READERS)}.")
    try:
        text = path.read_text(encoding=encoding)
    except OSError as error:
        raise unusable(f"Cannot read {path}: {error.strerror}.") from None
    except LookupError:
        raise unusable(f"There is no encoding {encoding!r}.") from None
    except UnicodeError:
        mend = "Save it as UTF-8, or name its encoding, such as cp1252 or utf-16"
        raise unusable(f"{path} is not {encoding.removesuffix('-sig')} text. {mend}.") from None

    cases: list[Case] = []
    problems = []
    for number, (line, row) in enumerate(read(text), 1):
        try:
            cases.append(_case(row, number, f"{path}:{line}"))
        except ValueError as problem:
            problems.append(f"{path}:{line}: {problem}")
    if problems or not cases:
        raise unusable(*problems or [f"{path} has no cases."])
    return cases


def _case(row: Any, number: int, place: str) -> Case:
    if isinstance(row, ValueError):
        raise row
    if not isinstance(row, dict):
        raise ValueError('Write one JSON object a line, such as {"input": "Hello"}.')
    case_id, given, expected = (row.pop(name, None) for name in ("id", "input", "expected"))
    if given is None or (isinstance(given, str) and not given.strip()):
        raise ValueError("The row has no `input`.")
    if case_id is not None and type(case_id) not in (str, int):
        raise ValueError("An `id` is text or a whole number.")
    return Case(str(number if case_id is None else case_id), given, expected, row, place)


def _decode(text: str, what: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{what} cannot be read. {error}.") from None


def _json_rows(text: str) -> Iterator[Row]:
    if text.lstrip().startswith("["):
        yield 1, ValueError("The file is one JSON list. Write one object a line, with no commas.")
        return
    for number, line in enumerate(text.split("\n"), 1):  # A JSON string may hold other breaks.
        try:
            if line.strip():
                yield number, _decode(line, "The line")
        except ValueError as problem:
            yield number, problem


def _csv_rows(text: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    lines = io.StringIO(text).readlines()
    found = _header(lines)
    if found is None:
        yield 1, ValueError("No row is a header with the column `input` or `input_json`.")
        return
    header_line, delimiter, names = found
    counts = Counter(name.removesuffix(_JSON_COLUMN) for name in names if name)
    if twice := [name for name, count in counts.items() if count > 1]:
        yield header_line, ValueError(f"The column `{twice[0]}` is there twice.")
        return

    reader = csv.reader(
        lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = header_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            try:
                if any(cells) and _names(cells) != names:  # Joined exports repeat the header.
                    yield line, _fields(names, cells)
            except ValueError as problem:
                yield line, problem
            line = header_line + reader.line_num + 1
    except csv.Error:
        yield (
            line,
            ValueError('A quoted cell does not end at its quote. Inside one, write " as "".'),
        )


def _header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The first row with an input column. It shows the delimiter, and titles may be above it."""
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t|":
            names = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            if _INPUT_COLUMNS.intersection(names):
                return number, delimiter, names
    return None


def _names(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().split()) for cell in cells]


def _fields(names: list[str], cells: list[str]) -> dict[str, Any]:
    if any(cells[len(names) :]):
        raise ValueError("The row has more cells than the header. Quote a cell with a delimiter.")
    return {
        name.removesuffix(_JSON_COLUMN): (
            _decode(cell, f"`{name}`") if name.endswith(_JSON_COLUMN) else cell
        )
        for name, cell in zip(names, cells, strict=False)
        if name and cell
    }


_READERS = {".jsonl": _json_rows, ".ndjson": _json_rows, ".csv": _csv_rows, ".tsv": _csv_rows}
