"""What people are asked, and what their decisions do."""

from datetime import timedelta

from backstay.agent.v1 import events_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Change, Decide, Outcome
from backstay.internal.store.v1.log_pb2 import CommandCall, Event
from backstay.shared.ids import new_id, not_found
from session_store.ledger.events import close_work_item, fail, record, wake_if_settled
from session_store.ledger.records import Kind, Run, WorkItem, outcome_name
from session_store.ledger.state import Ledger


def open_work_item(ledger: Ledger, run: Run, kind: Kind, call_id: str, call: CommandCall) -> None:
    patience = timedelta(seconds=call.approval.timeout_seconds)
    expires = kind is not Kind.UNKNOWN_OUTCOME and patience
    item = WorkItem(
        id=new_id(),
        run_id=run.id,
        session_id=run.session_id,
        tenant=run.tenant,
        actor_id=run.actor_id,
        operation_key=run.operation_key,
        tool_call_id=call_id,
        kind=kind,
        created_at=ledger.now,
        expires_at=ledger.now + patience if expires else None,
        outcome=None,
        decided_by=None,
        decided_at=None,
        call=call,
    )
    ledger.put_work_item(item)
    ledger.changed_work_items.add(item.id)
    ledger.mark_changed(run)
    run.open_work.has_work_items = True
    if run.ended_at:
        return
    run.open_work.awaited[item.id] = kind
    if run.open_work.stays_held and run.deadline and expires:  # As if its clock had stopped.
        run.deadline += patience
    if kind is Kind.APPROVAL:
        required = events_pb2.ApprovalRequired(
            work_item_id=item.id, tool_call_id=call_id, step_id=call.node.step_id or None
        )
        record(ledger, run, Event(approval_required=required))
    elif kind is Kind.QUESTION:
        asked = events_pb2.QuestionAsked(work_item_id=item.id, step_id=call.node.step_id)
        record(ledger, run, Event(question_asked=asked))
    else:
        unknown = events_pb2.ToolOutcomeUnknown(work_item_id=item.id, tool_call_id=call_id)
        record(ledger, run, Event(tool_outcome_unknown=unknown))


def decide(ledger: Ledger, change: Change) -> Outcome:
    run, decision = ledger.run_of(change), change.decide
    item = ledger.work_items.get(decision.work_item_id)
    if item is None:
        raise not_found("work item")
    ledger.require_current_authority(change, decision.actor_id)
    receipt = decision.receipt if decision.HasField("receipt") else None
    same = (outcome_name(decision.outcome), decision.actor_id, receipt)
    if (item.outcome, item.decided_by, item.receipt) != same:
        _require_in_time(ledger, run, item, decision)
        item.receipt = receipt
        close_work_item(ledger, item, decision.outcome, decision.actor_id)
        _take_effect(ledger, run, item)
    return Outcome(work_item=item.describe())


def _require_in_time(ledger: Ledger, run: Run, item: WorkItem, decision: Decide) -> None:
    if item.outcome:
        message = f"The work item's outcome is already {item.outcome.replace('_', '-')}."
    elif item.expires_at and item.expires_at <= ledger.now:
        message = "The work item has expired."
    elif run.ended_at and decision.outcome == events_pb2.WORK_ITEM_OUTCOME_RETRY:
        message = "The run has ended, so the command cannot run again. Decide happened or fail."
    else:
        return
    raise BackstayError(Code.RUN_CONFLICT, message)


def _take_effect(ledger: Ledger, run: Run, item: WorkItem) -> None:
    tool_key = item.call.tool_key
    # A node that is rejected fails by its own policy.
    goes_on = item.call.approval.continue_if_rejected or run.open_work.nodes
    if item.outcome == "happened":
        command = ledger.commands[item.tool_call_id]
        command.receipt = item.receipt
        ledger.save_command(command)
    elif item.outcome == "rejected" and not goes_on:
        fail(ledger, run, Code.APPROVAL_REJECTED, f"The call of {tool_key} was rejected.")
    elif item.outcome == "fail" and not run.ended_at:
        message = f"The call of {tool_key} was lost midway, and may have taken effect."
        fail(ledger, run, Code.TOOL_OUTCOME_UNKNOWN, message)
    wake_if_settled(ledger, run)
