"""Leave to start a command, and its receipt."""

from backstay.agent.v1.events_pb2 import WORK_ITEM_OUTCOME_HAPPENED
from backstay.internal.store.v1 import changes_pb2
from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from backstay.internal.store.v1.log_pb2 import CommandCall, ToolResult
from backstay.shared.sources import ERASED_RESULT
from session_store.ledger.audit import run_action
from session_store.ledger.events import close_work_item, rejection_of, wake_if_settled
from session_store.ledger.leases import lease_lost
from session_store.ledger.records import Command, Kind, Run, WorkItem
from session_store.ledger.state import Ledger
from session_store.ledger.work_items import open_work_item


def start(ledger: Ledger, change: Change) -> Outcome:
    run, request = ledger.run_of(change), change.start_command
    call_id, call = request.tool_call_id, request.call
    earlier = ledger.commands.get(call_id)
    if receipt := (earlier and earlier.receipt) or rejection_of(ledger, call_id):
        return Outcome(verdict=changes_pb2.COMMAND_VERDICT_FINISHED, receipt=receipt)
    if earlier and earlier.start_id == request.start_id and not earlier.reported_lost:
        return Outcome(verdict=changes_pb2.COMMAND_VERDICT_START)

    held = run.worker_id is not None and request.lease_epoch == run.lease_epoch
    if not (held and run.deadline and ledger.now < run.deadline and call_id in run.open_work.calls):
        raise lease_lost()
    if earlier and not earlier.reported_lost and ledger.workers.get(earlier.worker_id):
        return Outcome(verdict=changes_pb2.COMMAND_VERDICT_RUNNING)
    ledger.require_current_authority(change, run.actor_id)
    if (earlier and _awaits_settling(ledger, run, earlier, call)) or _awaits_approval(
        ledger, run, call_id, call
    ):
        return Outcome(verdict=changes_pb2.COMMAND_VERDICT_WAITING)

    run.open_work.has_commands = True
    ledger.audit.append(run_action(run, "command.start", call.tool_key, toolCallId=call_id))
    ledger.save_command(Command(run.id, call_id, request.worker_id, request.start_id, False, call))
    return Outcome(verdict=changes_pb2.COMMAND_VERDICT_START)


def finish(ledger: Ledger, change: Change) -> Outcome:
    run, call_id = ledger.run_of(change), change.finish_command.tool_call_id
    command = ledger.commands.get(call_id)  # A deleted session keeps none that has finished.
    if command and command.receipt is None:
        command.receipt = change.finish_command.receipt
        # It will enter no event, so forgetting its sources would never find it.
        if command.receipt.uses and call_id not in run.open_work.calls:
            command.receipt = ToolResult(text=ERASED_RESULT)
        ledger.save_command(command)
        for item in _undecided(ledger, call_id, Kind.UNKNOWN_OUTCOME):
            close_work_item(ledger, item, WORK_ITEM_OUTCOME_HAPPENED)
        wake_if_settled(ledger, run)
    return Outcome()


def lose(ledger: Ledger, change: Change) -> Outcome:
    """Nobody will ask about it again, so even an idempotent one needs a person."""
    run, command = ledger.run_of(change), ledger.commands.get(change.lose_command.tool_call_id)
    if command is None or command.receipt is not None or command.reported_lost:
        return Outcome()
    if start_id := change.lose_command.start_id:
        if start_id == command.start_id:
            _report_lost(ledger, run, command, change.lose_command.why_unknown)
    elif run.ended_at and not ledger.workers.get(command.worker_id):
        _report_lost(ledger, run, command)
    return Outcome()


def _awaits_settling(ledger: Ledger, run: Run, lost: Command, call: CommandCall) -> bool:
    # The code may have changed since, and both versions have to be safe to repeat.
    if not (lost.reported_lost or (lost.call.idempotent and call.idempotent)):
        _report_lost(ledger, run, lost)
    return bool(_undecided(ledger, lost.tool_call_id, Kind.UNKNOWN_OUTCOME))


def _report_lost(ledger: Ledger, run: Run, command: Command, why: str = "") -> None:
    command.reported_lost = True
    ledger.save_command(command)
    call = CommandCall(why_unknown=why)
    call.MergeFrom(command.call)
    open_work_item(ledger, run, Kind.UNKNOWN_OUTCOME, command.tool_call_id, call)


def _awaits_approval(ledger: Ledger, run: Run, call_id: str, call: CommandCall) -> bool:
    asked = ledger.work_items_of(call_id, Kind.APPROVAL)
    if call.HasField("approval") and not any(_covers(item, call) for item in asked):
        open_work_item(ledger, run, Kind.APPROVAL, call_id, call)
        return True
    if run.open_work.nodes:  # Other nodes' calls are no siblings of it.
        return bool(_undecided(ledger, call_id, Kind.APPROVAL))
    # It waits for its siblings' approvals too, so that a rejection finds no side effect begun.
    return bool(asked) and Kind.APPROVAL in run.open_work.awaited.values()


def _covers(item: WorkItem, call: CommandCall) -> bool:
    """Whether it is for this very call, on terms no easier than today's."""
    then, now = item.call.approval, call.approval
    return (
        item.call.binding == call.binding
        and set(then.roles) <= set(now.roles)
        and then.allow_self <= now.allow_self
    )


def _undecided(ledger: Ledger, call_id: str, kind: Kind) -> list[WorkItem]:
    return [item for item in ledger.work_items_of(call_id, kind) if item.outcome is None]
