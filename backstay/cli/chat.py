"""`backstay chat`."""

import sys
import termios
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from backstay.cli.remote import MeshDir, connected, print_json, printable
from backstay.errors import BackstayError, Code

if TYPE_CHECKING:
    from backstay.client import Client, Decision, Run, WorkItem

# An unknown outcome is left to `backstay approvals settle`, after a look at the other system.
_ANSWERS: dict[str, "Decision"] = {
    **dict.fromkeys(("y", "yes"), "approved"),
    **dict.fromkeys(("n", "no"), "rejected"),
}


def chat(
    operation: Annotated[
        str | None, typer.Argument(help="It may be left out if only one takes a message.")
    ] = None,
    session: Annotated[str | None, typer.Option(help="A session to go on with.")] = None,
    data_dir: MeshDir = None,
) -> None:
    """Talk to an operation. Ctrl-C stops an answer, and Ctrl-D leaves."""
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 - it gives `input` editing and history

    with connected(data_dir) as client:
        found = client.get_operation(operation or _only_operation(client))
        if not found.takes_message:
            sys.exit(f"{found.operation_key} has an input of its own. Use `backstay run --input`.")
        with suppress(EOFError, KeyboardInterrupt):
            # A new message would wait behind it, with nothing to say why.
            if session and (run_id := client.get_session(session).active_run_id):
                _follow(client, client.run(run_id), found.streams_answer)
            while True:
                if message := input("you:   ").strip():
                    session = session or client.create_session()
                    _turn(client, found.operation_key, found.streams_answer, session, message)
    if session:
        print(f"\nTo go on: backstay chat {found.operation_key} --session {session}")


def _only_operation(client: "Client") -> str:
    keys = [each.operation_key for each in client.list_operations() if each.takes_message]
    if not keys:
        sys.exit("You may run no operation that takes a message.")
    if len(keys) > 1:
        sys.exit(f"Name one of these operations: {', '.join(keys)}.")
    return keys[0]


def _turn(client: "Client", key: str, streams_answer: bool, session: str, message: str) -> None:
    try:
        run = client.start(key, {"message": message}, session_id=session)
    except BackstayError as refusal:
        print(printable(str(refusal)))
    else:
        _follow(client, run, streams_answer)


def _follow(client: "Client", run: "Run", streams_answer: bool) -> None:
    from backstay.cli.transcript import Transcript, awaited_work_item
    from backstay.client import RunCompleted

    transcript = Transcript()
    try:
        for event in run.events():
            transcript.show(event)
            # Lines from a pipe are messages, and were written before there was anything to decide.
            if (work_item_id := awaited_work_item(event)) and sys.stdin.isatty():
                _offer(client, work_item_id)
            elif isinstance(event, RunCompleted) and not streams_answer:
                print_json(run.result())
        for citation in run.citations():
            if citation.cited:
                print(printable(f"[{citation.id}] {citation.title} {citation.url or ''}".rstrip()))
    except KeyboardInterrupt:
        transcript.end_line()
        print(f"The run is {run.cancel('Stopped in the terminal.').status}.")


def _offer(client: "Client", work_item_id: str) -> None:
    try:
        if (item := client.get_work_item(work_item_id)).outcome is None:
            _ask(client, item)
    except BackstayError as refusal:
        is_anothers = refusal.code in (Code.FORBIDDEN, Code.NOT_FOUND)
        print("       Someone else has to decide." if is_anothers else printable(str(refusal)))


def _ask(client: "Client", item: "WorkItem") -> None:
    from backstay.cli.approvals import describe, value_for

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A "yes" typed ahead was not meant for this.
    describe(item)
    while item.kind == "approval":
        typed = input("Approve? [y]es, [n]o, or Enter to leave it to others: ").strip().lower()
        if typed in _ANSWERS:
            client.decide_work_item(item.work_item_id, _ANSWERS[typed])
        if typed in ("", *_ANSWERS):
            return
    while item.kind == "question" and (typed := input("Answer, or Enter to leave it: ").strip()):
        try:
            client.decide_work_item(item.work_item_id, "answered", value=value_for(item, typed))
            return
        except BackstayError as refusal:
            if refusal.code != Code.INVALID_INPUT:
                raise
            print(printable(refusal.message))
