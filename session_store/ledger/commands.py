"""Leave to start a command, and its receipt."""

from backstay.internal.store.v1 import changes_pb2
from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from session_store.ledger.leases import lease_lost
from session_store.ledger.state import Command, Ledger, Run, Status


def start(ledger: Ledger, change: Change) -> Outcome:
    run, request = ledger.run_of(change), change.start_command
    earlier = ledger.commands.get(request.tool_call_id)
    if earlier and earlier.receipt is not None:
        return Outcome(verdict=changes_pb2.COMMAND_VERDICT_FINISHED, receipt=earlier.receipt)
    if earlier and earlier.start_id == request.start_id:
        return Outcome(verdict=changes_pb2.COMMAND_VERDICT_START)

    in_time = run.status == Status.RUNNING and run.deadline and ledger.now < run.deadline
    is_open = request.tool_call_id in run.open_work.calls
    if not (in_time and is_open and request.lease_epoch == run.lease_epoch):
        raise lease_lost()
    if earlier and ledger.workers.get(earlier.worker_id):
        return Outcome(verdict=changes_pb2.COMMAND_VERDICT_RUNNING)
    if earlier and not request.idempotent:
        return Outcome(verdict=changes_pb2.COMMAND_VERDICT_UNKNOWN)

    ledger.require_current_authority(change, run.actor_id)
    run.open_work.has_commands = True
    _put(ledger, run, Command(run.id, request.tool_call_id, request.worker_id, request.start_id))
    return Outcome(verdict=changes_pb2.COMMAND_VERDICT_START)


def finish(ledger: Ledger, change: Change) -> Outcome:
    run = ledger.run_of(change)
    command = ledger.commands[change.finish_command.tool_call_id]
    if command.receipt is None:
        command.receipt = change.finish_command.receipt
        _put(ledger, run, command)
    return Outcome()


def _put(ledger: Ledger, run: Run, command: Command) -> None:
    ledger.commands[command.tool_call_id] = command
    ledger.changed_commands.add(command.tool_call_id)
    ledger.mark_changed(run)
