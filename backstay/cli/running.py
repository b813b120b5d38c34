"""`backstay run`. Only the answer goes to standard output."""

import sys
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from backstay.cli.remote import (
    MeshDir,
    as_rest,
    error_json,
    json_of,
    open_client,
    print_json,
    printable,
)
from backstay.errors import BackstayError, Code

if TYPE_CHECKING:
    from backstay.client import Artifact, Client, Run


class Exit(IntEnum):
    COMPLETED = 0
    FAILED = 1
    INVALID = 2  # As for a mistyped option.
    NOT_ALLOWED = 3
    TRY_AGAIN = 4
    CANCELLED = 5
    UNFINISHED = 6
    INTERRUPTED = 130


_NOT_ALLOWED = {
    Code.UNAUTHENTICATED,
    Code.FORBIDDEN,
    Code.OPERATION_DISABLED,
    Code.LICENSE_NOT_ALLOWED,
    Code.BUDGET_EXCEEDED,
}
_UNANSWERED = (Code.RUNTIME_UNAVAILABLE, Code.INTERNAL)
# Their outputs have more than the text, which is what a script wants.
_TEXT_FIRST = ("document.", "speech.")


def run(
    operation: str,
    message: Annotated[str | None, typer.Argument(help="Or - for standard input.")] = None,
    given: Annotated[
        str | None, typer.Option("--input", help="The input as JSON, or - for standard input.")
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A document or a recording to upload."),
    ] = None,
    session: Annotated[str | None, typer.Option(help="A session to go on with.")] = None,
    idempotency_key: Annotated[
        str | None, typer.Option(help="The same key and input give the same run.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0, max=1e8, help="Seconds to wait. The run then goes on.")
    ] = None,
    data_dir: MeshDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole result.")] = False,
) -> None:
    """Run an operation and print its answer. The exit status says how it went."""
    from backstay.client import Client

    key, may_have_started = idempotency_key or str(uuid.uuid4()), False
    try:
        fields = _input(message, given)
        with open_client(Client, data_dir) as opened:
            client = _service_of(opened, operation)
            upload = client.upload_artifact(source) if source else None

            def start(file: "Artifact | None") -> "Run":
                named = {"source": file.reference} if file else {}
                return client.start(
                    operation, fields | named, session_id=session, idempotency_key=key
                )

            may_have_started = True
            started = _start_on(client, upload, start) if upload else start(None)
            status = _finish(started, timeout, as_json)
    except BackstayError as refusal:
        _tell(str(refusal))
        status = _status_of(refusal)
        result: dict[str, Any] = {"error": error_json(refusal)}
        if may_have_started and refusal.code in _UNANSWERED:
            _tell(f"The run may have started. To make no second, add --idempotency-key {key}")
            result["idempotencyKey"] = key
        if as_json:
            print_json(result)
    raise typer.Exit(status)


def _input(message: str | None, given: str | None) -> dict[str, Any]:
    def read(argument: str) -> str:
        try:
            return sys.stdin.buffer.read().decode("utf-8-sig") if argument == "-" else argument
        except UnicodeDecodeError:
            raise BackstayError(Code.INVALID_INPUT, "Standard input is not UTF-8.") from None

    fields = {} if given is None else json_of(read(given), "--input")
    if not isinstance(fields, dict):
        raise BackstayError(Code.INVALID_INPUT, "--input must be a JSON object.")
    return fields if message is None else fields | {"message": read(message)}


def _service_of(client: "Client", operation: str) -> "Client":
    match operation.partition(".")[0]:
        case "document":
            return client.document_service
        case "speech":
            return client.speech_service
    return client


def _start_on(client: "Client", upload: "Artifact", start: Callable[["Artifact"], "Run"]) -> "Run":
    """Each upload has an id of its own, so a repeat has to name the one that its run was given."""
    try:
        return start(upload)
    except BackstayError as refusal:
        if refusal.code in _UNANSWERED:
            raise
        client.delete_artifact(upload.artifact_id)
        for earlier in client.list_artifacts() if refusal.code == Code.RUN_CONFLICT else ():
            if earlier.sha256 == upload.sha256:
                try:
                    return start(earlier)
                except BackstayError as error:
                    if error.code != Code.RUN_CONFLICT:
                        raise
        raise


def _finish(run: "Run", timeout: float | None, as_json: bool) -> Exit:
    """No failure from here on may look as if there were no run, or a script would make a second."""
    try:
        return _follow(run, timeout, as_json)
    except BackstayError as error:
        _tell(f"{error} The run is {run.run_id}.")
        if as_json:
            print_json({"runId": run.run_id, "error": error_json(error)})
        return Exit.UNFINISHED


def _follow(run: "Run", timeout: float | None, as_json: bool) -> Exit:
    from backstay.cli.transcript import awaited_work_item, line_for

    def watch() -> None:
        for event in run.events():
            if awaited_work_item(event) and (line := line_for(event)):
                _tell(line)

    try:
        _wait_for(watch, timeout)
    except KeyboardInterrupt:
        _tell(f"The run is {run.cancel('Stopped in the terminal.').status}.")
        return Exit.INTERRUPTED
    except BackstayError as error:
        if error.code != Code.CURSOR_EXPIRED:
            raise
    return _report(run, as_json)


def _report(run: "Run", as_json: bool) -> Exit:
    info = run.info()
    result: dict[str, Any] = {"runId": run.run_id, "sessionId": info.session_id}
    result["status"], status = info.status, Exit.COMPLETED
    if info.ended_at is None:
        _tell(f"The run {run.run_id} is {info.status}, and goes on.")
        status = Exit.UNFINISHED
    else:
        try:
            result |= {"output": run.result(), "citations": as_rest(run.citations())}
        except BackstayError as failure:
            if info.status == "completed":  # It is the reading that failed.
                raise
            _tell(str(failure))
            result["error"] = error_json(failure)
            status = Exit.CANCELLED if info.status == "cancelled" else Exit.FAILED
    if as_json:
        print_json(result)
    elif status == Exit.COMPLETED:
        _print_output(result["output"], is_text=info.operation_key.startswith(_TEXT_FIRST))
    return status


def _print_output(output: Any, *, is_text: bool) -> None:
    text = output.get("text") if isinstance(output, dict) else None
    if isinstance(text, str) and (is_text or len(output) == 1):
        print(printable(text) if sys.stdout.isatty() else text)
    else:
        print_json(output)


def _wait_for(work: Callable[[], None], seconds: float | None) -> None:
    """In a thread, since an alarm that interrupts gRPC can leave one of its locks held."""
    outcome: Future[None] = Future()

    def attempt() -> None:
        try:
            work()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    with suppress(TimeoutError):
        outcome.result(seconds)


def _status_of(refusal: BackstayError) -> Exit:
    if refusal.code in _NOT_ALLOWED:
        return Exit.NOT_ALLOWED
    is_ours = refusal.retryable or refusal.code in _UNANSWERED
    return Exit.TRY_AGAIN if is_ours else Exit.INVALID


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
