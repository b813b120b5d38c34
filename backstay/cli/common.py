"""What several commands share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from backstay.local import LocalError

DATA_DIR = Path(".backstay")

ProjectDir = Annotated[Path, typer.Argument(metavar="DIR", help="The project's directory.")]


def load_dotenv(project: Path) -> None:
    """The project's `.env` fills in what the environment does not set."""
    import dotenv

    try:
        dotenv.load_dotenv(project / ".env", encoding="utf-8-sig")
    except ValueError:
        sys.exit(f"{project / '.env'} is not UTF-8 text. Save it as UTF-8.")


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
