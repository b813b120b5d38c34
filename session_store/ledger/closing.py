"""Archiving and deleting a session."""

from msgspec.structs import replace

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from backstay.internal.store.v1.log_pb2 import CommandCall, ToolResult
from backstay.shared.ids import not_found
from session_store.ledger.admission import cancel_run
from session_store.ledger.records import Command, State, WorkItem
from session_store.ledger.state import Ledger

DELETION = "session deleted"


def close_session(ledger: Ledger, change: Change) -> Outcome:
    session, request = ledger.sessions.get(change.session_id), change.close_session
    if session is None:
        raise not_found("session")
    if session.is_gone or (session.state == State.ARCHIVED and not request.delete):
        return Outcome()
    open_runs = ledger.open_runs(session.id)
    if open_runs and not (request.delete or request.cancels_runs):
        raise BackstayError(Code.RUN_CONFLICT, "The session has an active run.", retryable=True)

    for run in open_runs:
        cancel_run(ledger, run, DELETION if request.delete else "session closed", request.actor_id)
    ledger.changed_sessions.add(session.id)
    if session.state == State.DELEGATED and not request.delete:  # It stays out of every list.
        session = replace(session, state=State.ARCHIVED)
    session.state = State.DELETED if request.delete else State.ARCHIVED
    ledger.closed_sessions.append(session)
    name = "session.delete" if request.delete else "session.archive"
    ledger.audit.append(
        Action(tenant=session.tenant, actor_id=request.actor_id, name=name, target=session.id)
    )
    return Outcome()


def keep_nothing_of_the_deleted(ledger: Ledger) -> None:
    """A started command outlives its session, and must not write back what has been erased."""
    records: list[Command | WorkItem] = [ledger.commands[each] for each in ledger.changed_commands]
    records += [ledger.work_items[each] for each in ledger.changed_work_items]
    for record in records:
        if ledger.sessions[ledger.runs[record.run_id].session_id].is_gone:
            blank(record)


def blank(record: Command | WorkItem) -> None:
    """Leaves what it takes to settle a call: which tool it was, and who may say how it went."""
    call = record.call
    record.call = CommandCall(tool_key=call.tool_key, arguments_json=b"{}", approval=call.approval)
    if record.receipt is not None:
        record.receipt = ToolResult()
