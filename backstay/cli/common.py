"""What several commands share."""

import io
import re
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from backstay.local import LocalError

if TYPE_CHECKING:
    from dotenv.parser import Binding

DATA_DIR = Path(".backstay")

ProjectDir = Annotated[Path, typer.Argument(metavar="DIR", help="The project's directory.")]


def load_dotenv(project: Path) -> None:
    """The project's `.env` fills in what the environment does not set."""
    import dotenv.parser

    path = project / ".env"
    if not path.is_file():  # Some call their virtual environment that.
        return
    try:
        text = path.read_text(encoding="utf-8-sig")
        # The library would skip such a line, and with it perhaps DATABASE_URL.
        for statement in dotenv.parser.parse_stream(io.StringIO(text)):
            if mend := _mend_for(statement):
                source, line = statement.original  # It starts with any blank lines before it.
                line += source.removesuffix(source.lstrip()).count("\n")
                sys.exit(f"{path}:{line}: {mend}")
        dotenv.load_dotenv(stream=io.StringIO(text))
    except UnicodeDecodeError:
        sys.exit(f"{path} is not UTF-8 text. Save it as UTF-8.")
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot load {path} into the environment: {error}")


def _mend_for(statement: "Binding") -> str | None:
    name, value = statement.key, statement.value
    if statement.error or (name and (value is None or not re.fullmatch(r"[\w.-]+", name))):
        return "Write NAME=value, and close quotes."
    if value and re.fullmatch("[“”‘’„].*[“”‘’]", value):
        return "The value is in curly quotes. Use straight ones, or none."
    return None


def own_command() -> str:
    """How to run this program from any shell, which may not have it on its PATH."""
    called = Path(sys.argv[0]).absolute()
    as_module = called.suffix == ".py"
    return shlex.join([sys.executable, "-m", "backstay"] if as_module else [str(called)])


class _Stop(BaseException):
    pass


@contextmanager
def until_signalled() -> Iterator[None]:
    """The first SIGTERM or Ctrl-C unwinds the block in order. Another Ctrl-C ends it at once."""

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Process groups often get it twice.
        print("Stopping. Ctrl-C stops without waiting for runs.", file=sys.stderr)
        raise _Stop

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        yield
    except _Stop:
        pass
    except LocalError as problem:
        sys.exit(str(problem))
