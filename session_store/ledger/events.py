"""What each event does to its run."""

from datetime import timedelta

from backstay.agent.v1 import events_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import (
    Event,
    NodeEnded,
    ToolCompleted,
    ToolResult,
    WaitEnded,
)
from backstay.statuses import to_message
from session_store.ledger import budgets, children, jobs, metering
from session_store.ledger.audit import audit_decision, audit_event, run_action
from session_store.ledger.records import Kind, Run, Status, WorkItem, outcome_name
from session_store.ledger.state import Addition, Ledger

ENDINGS = {
    "run_completed": Status.COMPLETED,
    "run_failed": Status.FAILED,
    "run_cancelled": Status.CANCELLED,
}

_INTERRUPTED = ToolResult(
    error_code=Code.TOOL_INTERRUPTED,
    text="The run ended before this call finished. It changed nothing.",
)
_UNFINISHED = ToolResult(
    error_code=Code.TOOL_OUTCOME_UNKNOWN,
    text="The run ended after this command had started. It may have taken effect.",
)


def record(ledger: Ledger, run: Run, event: Event) -> None:
    kind = event.WhichOneof("kind")
    ledger.mark_changed(run)
    audit_event(ledger, run, event, kind)
    if kind in ENDINGS:
        _end(ledger, run, event, ENDINGS[kind])
        return
    if kind == "model_requested":  # One that was left open would stay reserved for ever.
        close_attempt(ledger, run, event.model_requested.step_id)
    elif kind == "node_ended":
        _close_step(ledger, run, event.node_ended.ending.step_id)
        _close_calls_of_step(ledger, run, event.node_ended.ending.step_id)
    work = run.open_work
    is_inner = work.nodes and kind in ("model_responded", "answer_rejected")
    write(ledger, run, Event(within_node=event) if is_inner else event)
    match kind:
        case "output_delta":
            work.shown.add(event.output_delta.step_id)
        case "output_reset":
            work.shown.discard(event.output_reset.step_id)
        case "model_requested":
            metering.reserve(ledger, run, event.model_requested)
            work.deployment = event.model_requested.egress.deployment or None
            work.engine = event.model_requested.engine or None
        case "usage_reported":
            metering.settle(ledger, run, event)
        case "model_responded":
            work.shown.discard(event.model_responded.step_id)
            run.answer_sequence, run.crashes = event.sequence, 0
        case "remote_requested":
            work.has_commands = True
        case "engine_engaged":
            work.stays_held, work.engine = True, event.engine_engaged.engine
        case "steer_received" if work.stays_held:
            work.news, ledger.has_news_for_workers = event.sequence, True
        case "steer_delivered":
            work.steers_delivered += 1
        case "reasoning_kept":
            work.has_reasoning = True
        case "part_saved":
            work.has_reasoning, run.crashes = True, 0
        case "tool_requested":
            work.calls[event.tool_requested.tool_call_id] = event.tool_requested.tool_key
            if budgets.applies(run):
                budgets.spend(ledger, run, {"tool_calls": 1})
        case "tool_completed":
            del work.calls[event.tool_completed.tool_call_id]
            work.acted.discard(event.tool_completed.tool_call_id)
            run.crashes = 0
        case "node_started":
            work.nodes[event.node_started.step_id] = event.node_started.node_id
            run.crashes = 0  # A step starts once, so one that kills its worker gains only this.
        case "node_advanced":
            run.crashes = 0
        case "node_ended":
            work.nodes.pop(event.node_ended.ending.step_id, None)
            work.shown.discard(event.node_ended.ending.step_id)
            run.crashes = 0
        case "wait_ended":
            if (wait := work.waits.pop(event.wait_ended.wait_id, None)) and wait.due:
                run.set_alarm()
            work.news = event.sequence
            ledger.has_news_for_workers = True
        case "mail_arrived":
            work.news, ledger.has_news_for_workers = event.sequence, True


def wake_if_settled(ledger: Ledger, run: Run) -> None:
    work = run.open_work
    settled = work.news or not (work.awaited or work.waits)
    if work.rests_until and (settled := work.rests_until <= ledger.now):
        work.rests_until = None
        run.set_alarm()
        ledger.mark_changed(run)
    if run.status == Status.PARKED and settled:
        start_clock(ledger, run)
        ledger.has_news_for_workers = True


def start_clock(ledger: Ledger, run: Run) -> None:
    run.status, run.deadline = Status.RUNNING, ledger.now + timedelta(seconds=run.seconds_left)


def fail(ledger: Ledger, run: Run, code: Code, message: str) -> None:
    error = to_message(BackstayError(code, message))
    end_over_its_holder(ledger, run, Event(run_failed=events_pb2.RunFailed(error=error)))


def end_over_its_holder(ledger: Ledger, run: Run, terminal: Event) -> None:
    ledger.has_news_for_workers |= run.worker_id is not None
    record(ledger, run, terminal)


def rejection_of(ledger: Ledger, tool_call_id: str) -> ToolResult | None:
    approvals = ledger.work_items_of(tool_call_id, Kind.APPROVAL)
    return next((item.receipt for item in approvals if item.receipt), None)


def close_attempt(ledger: Ledger, run: Run, step_id: str) -> None:
    """An attempt that was cut off has used something, and nobody knows how much."""
    if step_id in run.open_work.attempts:
        unknown = events_pb2.Usage(source=events_pb2.USAGE_SOURCE_UNKNOWN)
        usage = events_pb2.UsageReported(step_id=step_id, usage=unknown)
        record(ledger, run, Event(usage_reported=usage))


def close_work_item(
    ledger: Ledger,
    item: WorkItem,
    outcome: events_pb2.WorkItemOutcome.ValueType,
    decided_by: str | None = None,
) -> None:
    run = ledger.runs[item.run_id]
    item.outcome, item.decided_by, item.decided_at = outcome_name(outcome), decided_by, ledger.now
    run.open_work.awaited.pop(item.id, None)
    if run.open_work.stays_held and run.deadline and item.expires_at:  # The rest of its allowance.
        run.deadline -= item.expires_at - ledger.now
    audit_decision(ledger, run, item)
    ledger.changed_work_items.add(item.id)
    ledger.mark_changed(run)
    if item.kind == Kind.APPROVAL:
        resolved = events_pb2.ApprovalResolved(
            work_item_id=item.id, tool_call_id=item.tool_call_id, outcome=outcome
        )
        record(ledger, run, Event(approval_resolved=resolved))
    work = run.open_work  # Whatever else it waits for, it hears.
    if work.nodes or work.waits or (work.stays_held and not run.ended_at):
        ended = WaitEnded(wait_id=item.tool_call_id, outcome=outcome, decided_by=decided_by or "")
        if item.receipt and item.call.HasField("node"):
            ended.text = item.receipt.text
        record(ledger, run, Event(wait_ended=ended))


def _close_step(ledger: Ledger, run: Run, step_id: str | None) -> None:
    """What a step has left open. None stands for all steps."""
    work, cancelled = run.open_work, events_pb2.WORK_ITEM_OUTCOME_CANCELLED
    for each in sorted(work.attempts) if step_id is None else [step_id]:
        close_attempt(ledger, run, each)
    for child in children.of_step(ledger, run, step_id) if work.children else ():
        ledger.audit.append(run_action(child, "run.cancel", child.operation_key, by=""))
        reason = events_pb2.RunCancelled(reason="its parent no longer waits for it")
        end_over_its_holder(ledger, child, Event(run_cancelled=reason))
    for wait_id in [each for each, wait in work.waits.items() if step_id in (None, wait.step_id)]:
        for item in ledger.undecided(wait_id):
            close_work_item(ledger, item, cancelled)
        if wait_id in work.waits and wait_id not in work.children:  # Or the child is unread.
            record(ledger, run, Event(wait_ended=WaitEnded(wait_id=wait_id, outcome=cancelled)))


def _close_calls_of_step(ledger: Ledger, run: Run, step_id: str) -> None:
    own = f"{run.id}.{step_id}"
    calls = sorted(each for each in run.open_work.calls if each.startswith(own))
    calls = [each for each in calls if each == own or each[len(own)] == "."]
    for call_id in calls:
        for item in ledger.undecided(call_id):
            if item.kind == Kind.APPROVAL:
                close_work_item(ledger, item, events_pb2.WORK_ITEM_OUTCOME_CANCELLED)
            run.open_work.awaited.pop(item.id, None)
    _close_tool_calls(ledger, run, calls)


def write(ledger: Ledger, run: Run, event: Event) -> None:
    """Gives it its place in the log, and no more."""
    session = ledger.sessions[run.session_id]
    addition = ledger.additions.get(run.id)
    if addition is None:
        addition = ledger.additions[run.id] = Addition(run, after=run.last_sequence)
    session.last_sequence += 1
    event.run_id, event.sequence = run.id, session.last_sequence
    run.last_sequence = session.last_sequence
    run.first_sequence = run.first_sequence or session.last_sequence
    addition.events.append(event)


def _end(ledger: Ledger, run: Run, terminal: Event, status: Status) -> None:
    _close_step(ledger, run, None)
    # An unknown outcome stays for someone to settle: the side effect outlives the run.
    for item_id, kind in list(run.open_work.awaited.items()):
        if kind == Kind.APPROVAL:
            close_work_item(
                ledger, ledger.work_items[item_id], events_pb2.WORK_ITEM_OUTCOME_CANCELLED
            )
    run.open_work.awaited.clear()
    unfinished = _close_tool_calls(ledger, run, list(run.open_work.calls))
    for step_id, node_id in sorted(run.open_work.nodes.items()):
        ending = events_pb2.NodeEnded(
            node_id=node_id, step_id=step_id, state=events_pb2.NODE_STATE_CANCELLED
        )
        record(ledger, run, Event(node_ended=NodeEnded(ending=ending)))
    if status is Status.CANCELLED:
        terminal.run_cancelled.unfinished_commands[:] = unfinished
    elif status is Status.FAILED:
        terminal.run_failed.unfinished_commands[:] = unfinished
        terminal.run_failed.error.request_id = run.id
        # A caller who retried would have the model do it all again.
        terminal.run_failed.error.retryable &= not run.open_work.has_commands
    write(ledger, run, terminal)
    if run.open_work.has_reasoning:  # The statement that erases the others does not see these.
        for event in ledger.additions[run.id].events:
            if event.HasField("part_saved"):
                event.part_saved.ClearField("content")

    if run.status != Status.ACCEPTED:
        ledger.sessions[run.session_id].history_through = terminal.sequence
    for other in ledger.open_runs(run.session_id):
        if other.blocked_by == run.id:
            other.blocked_by = None if run.open_work.starts_at else run.blocked_by
            ledger.mark_changed(other)
            ledger.has_news_for_workers = True
    run.status, run.ended_at, run.open_work.rests_until = status, ledger.now, None
    run.blocked_by = run.worker_id = run.deadline = run.start = run.wake_at = None
    origin = run.open_work.origin
    if origin and origin.wait_id and (parent := ledger.relative(origin.parent)):
        told = (
            jobs.report(parent, origin)
            if origin.is_job
            else children.report(ledger, parent, run, terminal)
        )
        for event in told:
            record(ledger, parent, event)
        wake_if_settled(ledger, parent)


def _close_tool_calls(ledger: Ledger, run: Run, call_ids: list[str]) -> list[str]:
    """Give each of these calls a result, and return the commands that are still running."""
    unfinished = []
    for call_id in call_ids:
        tool_key, command = run.open_work.calls[call_id], ledger.commands.get(call_id)
        if call_id in run.open_work.acted:
            result = _UNFINISHED
        elif command is None:
            result = rejection_of(ledger, call_id) or _INTERRUPTED
        elif command.receipt is None:
            result = _UNFINISHED
            unfinished.append(call_id)
        else:
            result = command.receipt
        completed = ToolCompleted(tool_call_id=call_id, tool_key=tool_key, result=result)
        record(ledger, run, Event(tool_completed=completed))
    return unfinished
