"""The ledger's invariants, over random histories of callers, workers, tool hosts and people."""

import hashlib
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from backstay.agent.v1 import events_pb2, runs_pb2
from backstay.internal.store.v1 import changes_pb2 as changes
from backstay.internal.store.v1 import log_pb2 as log
from backstay.shared.ids import new_id
from session_store.ledger import apply
from session_store.ledger.events import ENDINGS
from session_store.ledger.state import Ledger

SESSION = "session"
workers = st.sampled_from(["one", "two"])
# Counted from the newest, which is usually the one that still matters.
recent = st.sampled_from([0, 0, 0, 0, 1, 2, 5])


def pick(items, age):
    return list(items)[-1 - age % len(items)]


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        now = datetime(2030, 1, 1, tzinfo=UTC)
        self.ledger = Ledger(
            now, lambda content: hashlib.sha256(content).digest(), queue_room={"agent": 99}
        )
        self.ledger.workers = {"one": True, "two": True}
        self.leases, self.calls, self.starts, self.attempts = [], {}, Counter(), set()

    @property
    def log(self):
        events = (event for addition in self.ledger.additions.values() for event in addition.events)
        return sorted(events, key=lambda event: event.sequence)

    def snapshot(self):
        ledger = self.ledger
        return repr((ledger.sessions, ledger.runs, ledger.commands, ledger.work_items))

    def propose(self, run_id="", **kind):
        """Every change is sent twice, as after a lost answer."""
        change, before = changes.Change(session_id=SESSION, run_id=run_id, **kind), self.snapshot()
        outcome = apply(self.ledger, change.__deepcopy__())
        after = self.snapshot()
        if outcome.HasField("error"):
            assert after == before
        elif "claim" not in kind:  # A worker that claims again gets a newer lease.
            repeated = apply(self.ledger, change)
            assert self.snapshot() == after
            repeated.run.status = outcome.run.status = 0
            assert repeated == outcome
        if outcome.HasField("lease"):
            self.leases.append(outcome.lease)
        return outcome

    def append(self, lease, *events, park=False):
        append = changes.Append(
            lease_epoch=lease.epoch, expected_version=lease.version, events=events, park=park
        )
        run = self.ledger.runs[lease.run_id]
        may_write = run.lease_epoch == lease.epoch and run.worker_id is not None
        accepted = not self.propose(lease.run_id, append=append).HasField("error")
        assert accepted == may_write
        lease.version += accepted
        return accepted

    @initialize()
    def open_session(self):
        self.propose(open_session=changes.OpenSession(tenant="tenant", actor_id="actor"))
        self.admit(runs_pb2.IF_BUSY_QUEUE, "one")

    @rule(if_busy=st.sampled_from([1, 1, 1, 2, 3]), worker=workers | st.just(""))
    def admit(self, if_busy, worker):
        admit = changes.Admit(
            tenant="tenant",
            actor_id="actor",
            idempotency_key=new_id(),
            if_busy=if_busy,
            timeout_seconds=100,
            started=log.RunStarted(message="Hello"),
            worker_id=worker,
        )
        self.propose(new_id(), admit=admit)

    @rule(worker=workers, age=recent)
    def claim(self, worker, age):
        run = pick((self.ledger.open_runs(SESSION) or list(self.ledger.runs.values()))[::-1], age)
        taken = run.worker_id not in (None, worker) and self.ledger.workers.get(run.worker_id)
        outcome = self.propose(run.id, claim=changes.Claim(worker_id=worker))
        assert not (taken and outcome.HasField("lease"))

    @rule(age=recent)
    def attempt(self, age):
        lease = pick(self.leases, age)
        if (lease.run_id, lease.epoch) not in self.attempts:
            self.attempts.add((lease.run_id, lease.epoch))
            self.append(
                lease,
                log.Event(model_requested=log.ModelRequested(step_id="step")),
                log.Event(output_delta=events_pb2.OutputDelta(step_id="step", text="Hi")),
            )

    @rule(age=recent, idempotent=st.booleans(), approval=st.sampled_from([None, True, False]))
    def request_command(self, age, idempotent, approval):
        lease, call_id = pick(self.leases, age), new_id()
        requested = events_pb2.ToolRequested(tool_call_id=call_id, tool_key="tool")
        if self.append(lease, log.Event(tool_requested=requested)):
            call = self.calls[call_id] = (lease.run_id, log.CommandCall(idempotent=idempotent))
            if approval is not None:
                terms = log.ApprovalTerms(timeout_seconds=50, continue_if_rejected=approval)
                call[1].approval.CopyFrom(terms)
            self.ask(0, "one", age)

    @precondition(lambda self: self.calls)
    @rule(age=recent, host=workers, lease_age=recent)
    def ask(self, age, host, lease_age):
        call_id = pick(self.calls, age)
        run_id, call = self.calls[call_id]
        lease = pick([lease for lease in self.leases if lease.run_id == run_id], lease_age)
        start = changes.StartCommand(
            tool_call_id=call_id,
            lease_epoch=lease.epoch,
            worker_id=host,
            call=call,
            start_id=new_id(),
        )
        run = self.ledger.runs[run_id]
        outcome = self.propose(run_id, start_command=start)
        if outcome.verdict == changes.COMMAND_VERDICT_START:
            assert (run.lease_epoch, run.ended_at) == (lease.epoch, None)
            self.starts[call_id] += 1
        elif outcome.HasField("receipt") and call_id in run.open_work.calls:
            completed = log.ToolCompleted(tool_call_id=call_id, result=outcome.receipt)
            self.append(lease, log.Event(tool_completed=completed))

    @precondition(lambda self: self.starts)
    @rule(age=recent, finishes=st.booleans())
    def hear_of_command(self, age, finishes):
        call_id = pick(self.starts, age)
        finish = changes.FinishCommand(tool_call_id=call_id, receipt=log.ToolResult(text="done"))
        lose = changes.LoseCommand(tool_call_id=call_id)
        kind = {"finish_command": finish} if finishes else {"lose_command": lose}
        self.propose(self.calls[call_id][0], **kind)

    @precondition(lambda self: self.starts)
    @rule(age=recent)
    def lose_tool_host(self, age):
        self.ledger.workers[self.ledger.commands[pick(self.starts, age)].worker_id] = False
        self.ask(list(self.calls)[::-1].index(pick(self.starts, age)), "two", 0)

    @precondition(lambda self: self.ledger.work_items)
    @rule(age=recent, choice=st.integers(0, 2), person=st.sampled_from(["first", "second"]))
    def decide(self, age, choice, person):
        item = pick(self.ledger.work_items.values(), age)
        choices = ["APPROVED", "APPROVED", "REJECTED"]
        name = (choices if item.kind == "approval" else ["RETRY", "HAPPENED", "FAIL"])[choice]
        decide = changes.Decide(
            work_item_id=item.id,
            actor_id=person,
            outcome=f"WORK_ITEM_OUTCOME_{name}",
            receipt=log.ToolResult(text=name) if name in ("HAPPENED", "REJECTED") else None,
        )
        before = item.outcome
        self.propose(item.run_id, decide=decide)
        assert before in (None, item.outcome)

    @rule(age=recent)
    def park(self, age):
        self.append(pick(self.leases, age), park=True)

    @rule(age=recent, how=st.sampled_from(["complete", "fail", "cancel"]))
    def end(self, age, how):
        if how == "cancel":
            self.propose(pick(self.ledger.runs, age), cancel=changes.Cancel())
        else:
            kind = "run_completed" if how == "complete" else "run_failed"
            self.append(pick(self.leases, age), log.Event(**{kind: {}}))

    @precondition(lambda self: len(self.ledger.runs) > 3)  # Little can happen afterwards.
    @rule(delete=st.booleans())
    def close_session(self, delete):
        self.propose(close_session=changes.CloseSession(delete=delete))

    @rule(worker=workers, state=st.sampled_from([True, False, None]))
    def change_worker(self, worker, state):
        self.ledger.workers[worker] = state
        if state is None:
            del self.ledger.workers[worker]

    @rule(seconds=st.sampled_from([1, 1, 60]))
    def pass_time(self, seconds):
        self.ledger.now += timedelta(seconds=seconds)
        for run in self.ledger.open_runs(SESSION):
            self.propose(run.id, expire=changes.Expire())

    @invariant()
    def the_log_is_well_formed(self):
        events = self.log
        assert [event.sequence for event in events] == list(range(1, len(events) + 1))
        active, ended, started, still_open = None, set(), [], Counter()
        for event in events:
            kind = event.WhichOneof("kind")
            payload = getattr(event, kind)
            assert event.run_id not in ended
            if kind == "run_started":
                assert active is None
                active = event.run_id
                started.append(active)
            elif kind in ENDINGS:
                ended.add(event.run_id)
                if event.run_id == active:
                    assert not +still_open
                    active = None
            else:
                assert event.run_id == active
                for opening, closing, name in (
                    ("model_requested", "usage_reported", "step_id"),
                    ("tool_requested", "tool_completed", "tool_call_id"),
                    ("approval_required", "approval_resolved", "work_item_id"),
                ):
                    if kind in (opening, closing):
                        still_open[getattr(payload, name)] += 1 if kind == opening else -1
                assert not -still_open
        assert started == [run_id for run_id in self.ledger.runs if run_id in started]
        assert ended == {run.id for run in self.ledger.runs.values() if run.ended_at}

    @invariant()
    def no_run_is_stranded(self):
        ahead = None
        for run in self.ledger.open_runs(SESSION):
            assert (run.blocked_by, self.ledger.sessions[SESSION].state) == (ahead, "active")
            assert run.status != "parked" or (run.open_work.awaited and run.worker_id is None)
            ahead = run.id

    @invariant()
    def no_side_effect_is_repeated_or_unapproved(self):
        for call_id, starts in self.starts.items():
            call = self.calls[call_id][1]
            items = self.ledger.work_items.values()
            outcomes = [item.outcome for item in items if item.tool_call_id == call_id]
            assert call.idempotent or starts <= 1 + outcomes.count("retry")
            assert "approved" in outcomes or not call.HasField("approval")


TestHistories = Histories.TestCase
TestHistories.settings = settings(max_examples=150, stateful_step_count=50)


@pytest.mark.parametrize(
    "steps",
    [
        # A holder that was replaced asks to start a command that has been approved since.
        [
            ("request_command", 0, False, False),
            ("claim", "one", 0),
            ("decide", 0, 0, "first"),
            ("ask", 0, "one", 1),
        ],
        # A late receipt arrives for a parked run.
        [
            ("request_command", 0, False, None),
            ("lose_tool_host", 0),
            ("park", 0),
            ("hear_of_command", 0, True),
        ],
        # A run is cancelled in the middle of the queue.
        [("admit", 1, "one"), ("admit", 1, "one"), ("end", 1, "cancel")],
    ],
)
def test_histories_that_chance_seldom_finds(steps):
    history = Histories()
    history.open_session()
    for name, *arguments in steps:
        getattr(history, name)(*arguments)
        history.the_log_is_well_formed()
        history.no_run_is_stranded()
        history.no_side_effect_is_repeated_or_unapproved()
