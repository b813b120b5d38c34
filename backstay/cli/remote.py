"""How a command reaches a running Backstay, and prints what it answers."""

import dataclasses
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from backstay.cli.common import DATA_DIR
from backstay.errors import BackstayError, Code

if TYPE_CHECKING:
    from backstay.client import AsyncClient, Client

AnyClient = TypeVar("AnyClient", "Client", "AsyncClient")

ADDRESS = "BACKSTAY_ADDRESS"
TOKEN = "BACKSTAY_TOKEN"

MeshDir = Annotated[
    Path | None,
    typer.Option("--data-dir", help=f"That of a local mesh. Default: ${ADDRESS}, or {DATA_DIR}."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]
Limit = Annotated[int, typer.Option(min=1, help="How many to show.")]

# What drives a terminal, or reorders or hides what it shows.
_UNSAFE = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Unicode's default-ignorable marks and letters, which Python takes for printable.
_IGNORABLE = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


@contextmanager
def connected(data_dir: Path | None) -> Iterator["Client"]:
    """A refusal ends the command with status 1, and its code and message."""
    from backstay.client import Client

    try:
        with open_client(Client, data_dir) as client:
            yield client
    except BackstayError as refusal:
        sys.exit(printable(str(refusal)))


def open_client(kind: type[AnyClient], data_dir: Path | None) -> AnyClient:
    address, token = os.environ.get(ADDRESS), os.environ.get(TOKEN) or None
    if data_dir or not address:
        return kind.local(data_dir or DATA_DIR, token, retry_for=5)
    if token is None:
        sys.exit(f"{ADDRESS} is set, so {TOKEN} has to be too.")
    others: dict[str, Any] = {
        f"{name}_target": os.environ.get(f"BACKSTAY_{name.upper()}_SERVICE_ADDRESS") or None
        for name in ("memory", "document", "speech")
    }
    insecure = os.environ.get("BACKSTAY_INSECURE") == "true"
    return kind(address, token, **others, credentials=_tls(), insecure=insecure, retry_for=5)


def _tls() -> Any:
    """The variables are those that the services read."""
    import grpc

    paths = [os.environ.get(f"BACKSTAY_TLS_{part}") for part in ("CA", "KEY", "CERTIFICATE")]
    try:
        files = [Path(path).read_bytes() if path else None for path in paths]
    except OSError as error:
        sys.exit(f"Cannot read {error.filename}: {error.strerror}.")
    return grpc.ssl_channel_credentials(*files) if any(files) else None


def show(records: Any, *columns: str, as_json: bool = False) -> None:
    """Print one of the client's records, or an iterable of them. The default is every column."""
    single = dataclasses.is_dataclass(records)
    rows: list[Any] = [records] if single else list(records)
    if as_json:
        print_json(as_rest(rows[0] if single else rows))
    elif rows:
        names = columns or [field.name for field in dataclasses.fields(rows[0])]
        header = [name.replace("_", " ").upper() for name in names]
        print_table([header, *([_cell(getattr(row, name)) for name in names] for row in rows)])


def as_rest(records: Any) -> Any:
    import msgspec

    return _camel_case(msgspec.to_builtins(records, builtin_types=[bytes]))


def printable(text: str) -> str:
    """Others' text must not drive the terminal. The escapes are JSON's."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def exactly(text: str) -> str:
    """For what a person decides on, which must also hold nothing that a model reads unseen."""

    def shown(character: str) -> str:
        is_seen = character.isprintable() and not _IGNORABLE.match(character)
        return character if is_seen or character == "\n" else json.dumps(character)[1:-1]

    return "".join(map(shown, text))


def print_json(value: object, indent: int | None = 2) -> None:
    print(printable(json.dumps(value, ensure_ascii=False, indent=indent)), flush=True)


def error_json(error: BackstayError) -> dict[str, Any]:
    return {"code": error.code, "message": error.message, "retryable": error.retryable}


def json_of(typed: str, what: str) -> Any:
    try:
        return json.loads(typed)
    except (ValueError, RecursionError) as error:
        raise BackstayError(Code.INVALID_INPUT, f"{what} is not JSON: {error}.") from None


def print_table(lines: list[list[str]]) -> None:
    """Nothing is wrapped or cut, so that an id or a token can be copied."""
    from rich.cells import cell_len, set_cell_size

    lines = [[printable(" ".join(cell.split())) for cell in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(set_cell_size, line, widths)).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, Iterable) and not isinstance(value, str):
        value = ",".join(map(_cell, value))
    return "-" if value in (None, "") else str(value)


def _camel_case(value: Any) -> Any:
    """As the REST API spells it, which leaves an absent field out."""
    from pydantic.alias_generators import to_camel

    if isinstance(value, dict):
        present = ((key, each) for key, each in value.items() if each not in (None, b""))
        return {to_camel(key.removesuffix("_json")): _camel_case(each) for key, each in present}
    if isinstance(value, bytes):  # The API's bytes are all JSON.
        return json.loads(value)
    return list(map(_camel_case, value)) if isinstance(value, list | tuple) else value
