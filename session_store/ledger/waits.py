"""A run waits for something: a time, a signal, a person, a child or a job.

Each wait ends once, with a WaitEnded in the log. That event is the run's news. Its holder is told
the sequence, and says on parking how far it has heard, so news that it missed wakes the run again.
"""

from datetime import timedelta

from backstay.agent.v1 import events_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from backstay.internal.store.v1.log_pb2 import Event, WaitEnded
from backstay.shared.limits import MAX_SIGNALS_PER_RUN
from session_store.ledger import children, jobs
from session_store.ledger.audit import run_action
from session_store.ledger.events import record, wake_if_settled
from session_store.ledger.records import Kind, Run, Wait
from session_store.ledger.state import Ledger
from session_store.ledger.work_items import open_work_item

_DIGEST_BYTES = 6  # They only have to differ within one run.
_GRACE_SECONDS = 10


def start(ledger: Ledger, run: Run, event: Event) -> None:
    started = event.wait_started
    record(ledger, run, children.as_logged(started) if started.HasField("child") else event)
    wait = Wait(started.step_id, run.last_sequence, started.signal)
    waiting = events_pb2.NodeWaiting(step_id=started.step_id, signal=started.signal or None)
    if started.HasField("seconds"):
        wait.due = ledger.now + timedelta(seconds=started.seconds)
        waiting.until.FromDatetime(wait.due)
    run.open_work.waits[started.wait_id] = wait
    run.set_alarm()
    if run.open_work.nodes or not (started.HasField("child") or started.for_mail):
        record(ledger, run, Event(node_waiting=waiting))
    if started.HasField("child"):
        record(ledger, run, children.create(ledger, run, started))
    elif started.job_run_id:
        for ended in jobs.await_job(ledger, run, started):
            record(ledger, run, ended)
    elif started.HasField("ask"):
        kind = Kind.QUESTION if started.ask.node.schema_json else Kind.APPROVAL
        open_work_item(ledger, run, kind, started.wait_id, started.ask)
    elif started.signal:
        _hand_over(ledger, run, started.signal)


def end_those_due(ledger: Ledger, run: Run) -> None:
    for wait_id, wait in list(run.open_work.waits.items()):
        if wait.due and wait.due <= ledger.now:
            ended = WaitEnded(wait_id=wait_id, outcome=events_pb2.WORK_ITEM_OUTCOME_TIMED_OUT)
            record(ledger, run, Event(wait_ended=ended))


def leave_to_timer(ledger: Ledger, run: Run) -> Outcome:
    """The store still ends these waits, a little later, in case the timer is lost."""
    dues = []
    for wait in run.open_work.waits.values():
        if wait.due:
            dues.append((wait.due - ledger.now).total_seconds())
            if not wait.grace_seconds:
                wait.grace_seconds = _GRACE_SECONDS
                ledger.mark_changed(run)
    if dues:
        run.set_alarm()
    return Outcome(run=run.describe(), due_seconds=min(dues, default=None))


def signal(ledger: Ledger, change: Change) -> Outcome:
    run, request = ledger.run_of(change), change.signal
    work, received = run.open_work, request.received
    ledger.require_current_authority(change, request.actor_id)
    value = ledger.digest(received.value_json)[:_DIGEST_BYTES].hex()
    identity = f"{received.name}\n{request.idempotency_key or value}"
    key = ledger.digest(identity.encode())[:_DIGEST_BYTES].hex()
    if key in work.signals_seen:
        if work.signals_seen[key] != value:
            message = "This idempotency key was used for a different value."
            raise BackstayError(Code.RUN_CONFLICT, message)
        return Outcome(run=run.describe())
    if run.ended_at:
        raise BackstayError(Code.RUN_CONFLICT, "The run has ended.")
    if len(work.signals_seen) >= MAX_SIGNALS_PER_RUN:
        message = f"The run has had the {MAX_SIGNALS_PER_RUN:,} signals that one may get."
        raise BackstayError(Code.RUN_CONFLICT, message)

    work.signals_seen[key] = value
    ledger.audit.append(run_action(run, "run.signal", received.name, by=request.actor_id))
    record(ledger, run, Event(signal_received=received))
    work.signals.setdefault(received.name, []).append(run.last_sequence)
    _hand_over(ledger, run, received.name)
    wake_if_settled(ledger, run)
    return Outcome(run=run.describe())


def _hand_over(ledger: Ledger, run: Run, name: str) -> None:
    """The oldest signal of a name goes to the oldest wait for it."""
    work = run.open_work
    waiting = [(wait.since, each) for each, wait in work.waits.items() if wait.signal == name]
    if waiting and name in work.signals:
        ended = WaitEnded(
            wait_id=min(waiting)[1],
            outcome=events_pb2.WORK_ITEM_OUTCOME_HAPPENED,
            signal_sequence=work.signals[name].pop(0),
        )
        if not work.signals[name]:
            del work.signals[name]
        record(ledger, run, Event(wait_ended=ended))
