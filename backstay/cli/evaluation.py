"""`backstay eval`."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from backstay.cli.remote import AsJson, MeshDir, open_client, print_table
from backstay.errors import BackstayError

if TYPE_CHECKING:
    from io import TextIOWrapper

    from backstay.evaluation import Report, Trial

# 1 is also what any other failure of a command gives, so none can be taken for a missed gate.
_EXIT_STATUSES = {"passed": 0, "incomplete": 1, "missed": 3, "interrupted": 130}
_SCORERS = (
    "completes, exact, contains, regex, fields, citations, judge:OPERATION or FILE.py:FUNCTION. "
    "Repeat it for more."
)


def run_evaluation(
    data: Annotated[Path, typer.Argument(help="The cases, as JSON Lines or CSV.")],
    operation: str,
    scorers: Annotated[list[str], typer.Option("--scorer", "-s", help=_SCORERS)],
    against: Annotated[str | None, typer.Option(help="An operation to compare it with.")] = None,
    gate: Annotated[float, typer.Option(min=0, max=1, help="The share that must pass.")] = 1,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Cases at once.")] = 4,
    timeout: Annotated[float, typer.Option(help="Seconds for each run and scorer.")] = 300,
    wait_for_people: Annotated[
        bool, typer.Option("--wait-for-people", help="Let runs wait for them, up to the timeout.")
    ] = False,
    encoding: Annotated[str, typer.Option(help="That of the data set.")] = "utf-8-sig",
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Write the JSON here.")] = None,
    store: Annotated[bool, typer.Option(help="Keep the report on the server.")] = True,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Score an operation on a data set, or compare two.

    Exits with 3 if the gate is missed, and with 1 if the evaluation could not run.
    """
    import asyncio

    from backstay.client import AsyncClient
    from backstay.evaluation import evaluate, read_cases, table

    async def run() -> "Report":
        cases, stop = read_cases(data, encoding=encoding), asyncio.Event()

        def interrupt() -> None:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            print("\nCancelling the open runs. Ctrl-C leaves them.", file=sys.stderr)
            stop.set()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        async with open_client(AsyncClient, data_dir) as client:
            return await evaluate(
                client,
                cases,
                operation,
                scorers,
                against=against,
                gate=gate,
                concurrency=concurrency,
                timeout=timeout,
                wait_for_people=wait_for_people,
                store=store,
                progress=_progress(len(cases) * (1 if against is None else 2)),
                stop=stop,
            )

    if out and not (
        out.parent.is_dir() and os.access(out if out.exists() else out.parent, os.W_OK)
    ):
        sys.exit(f"Cannot write {out}.")
    if out and out.resolve() == data.resolve():
        sys.exit("--out names the data set.")
    try:
        with redirect_stdout(sys.stderr):  # Whatever scorers print.
            report = asyncio.run(run())
    except BackstayError as error:
        sys.exit("\n".join(map(table.printable, error.message.split("\n"))))

    try:
        if out:  # First, since a closed pipe ends the printing.
            out.write_bytes(report.to_json())
    except OSError as error:
        sys.exit(f"Cannot write {out}: {error.strerror}.")
    finally:
        if as_json:
            sys.stdout.buffer.write(report.to_json())
        else:
            cast("TextIOWrapper", sys.stdout).reconfigure(errors="backslashreplace")
            print_table(table.comparison(report))
            print("", *table.findings(report), sep="\n")
    raise typer.Exit(_EXIT_STATUSES[report.verdict])


def _progress(total: int) -> Callable[["Trial"], None]:
    """One line that changes on a terminal, and at most ten in a log."""
    ended = passed = 0

    def note(trial: "Trial") -> None:
        nonlocal ended, passed
        ended, passed = ended + 1, passed + bool(trial.passed)
        line = f"{ended}/{total} done, {passed} passed"
        if sys.stderr.isatty():
            print(f"\r{line}", end="\n" if ended == total else "", file=sys.stderr, flush=True)
        elif ended * 10 // total > (ended - 1) * 10 // total:
            print(line, file=sys.stderr)

    return note
