"""Random trees of runs: none overspends, outlives its parent, or ends unheard.

Each change is decided as the store decides it: on copies of only the rows that it asks for.
"""

import hashlib
from collections import Counter
from copy import deepcopy
from datetime import UTC, datetime, timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from backstay.internal.store.v1 import changes_pb2 as changes
from backstay.internal.store.v1 import log_pb2 as log
from backstay.shared.ids import new_id
from session_store.ledger import apply
from session_store.ledger.state import Ledger
from tests.store.test_ledger import pick

PRICE = 2
ages = st.integers(0, 5)
few, many = st.integers(1, 6), st.integers(1, 60)
budgets = st.fixed_dictionaries(
    {},
    optional=dict.fromkeys(("attempts", "tool_calls", "children"), few)
    | {"tokens": many, "cost": many, "parallel": st.integers(1, 2), "seconds": many},
)


def digest(content):
    return hashlib.sha256(content).digest()


class Trees(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.sessions, self.runs, self.logs = {}, {}, {}
        self.declared, self.parents = {}, {}

    def commit(self, change):
        wanted = {change.session_id}
        while True:
            ledger = Ledger(self.now, digest, queue_room={"agent": 9})
            ledger.sessions = {
                key: deepcopy(self.sessions[key]) for key in wanted & {*self.sessions}
            }
            for run in self.runs.values():
                if run.id == change.run_id or (run.session_id in wanted and not run.ended_at):
                    ledger.put_run(deepcopy(run))
            outcome = apply(ledger, deepcopy(change))
            if not ledger.unread:
                break
            assert not ledger.unread <= wanted
            wanted |= ledger.unread
        # Only what is marked is written, and only its sessions' versions are compared.
        assert {key for key, run in ledger.runs.items() if run != self.runs.get(key)} <= (
            ledger.changed_runs
        )
        self.sessions |= {key: ledger.sessions[key] for key in ledger.changed_sessions}
        self.runs |= ledger.runs
        for run_id, addition in ledger.additions.items():
            self.logs.setdefault(run_id, []).extend(addition.events)
        return outcome, bool(ledger.changed_sessions)

    def propose(self, run, **kind):
        """Every change is sent twice, as after a lost answer."""
        change = changes.Change(session_id=run.session_id, run_id=run.id, **kind)
        outcome, changed = self.commit(change)
        assert not (changed and outcome.HasField("error"))
        assert "claim" in kind or not self.commit(change)[1]
        return outcome

    def holder(self, age):
        """A run that can append, claimed if need be. After a whole tree, another begins."""
        if all(run.ended_at for run in self.runs.values()):
            self.admit(next(iter(self.declared.values())))
        ready = [r for r in self.runs.values() if r.status in ("accepted", "running")]
        run = pick([each for each in ready if not each.blocked_by], age)
        if run.worker_id is None:
            self.propose(run, claim=changes.Claim(worker_id="worker"))
        return self.runs[run.id]

    def append(self, run, *events, **fields):
        append = changes.Append(
            lease_epoch=run.lease_epoch, expected_version=run.version, events=events, **fields
        )
        return not self.propose(run, append=append).HasField("error")

    def events(self, run_id, kind):
        return [getattr(each, kind) for each in self.logs.get(run_id, ()) if each.HasField(kind)]

    @initialize(budget=budgets)
    def admit(self, budget):
        admit = changes.Admit(
            idempotency_key=(run_id := new_id()),
            new_session=True,
            timeout_seconds=1000,
            started=log.RunStarted(budget=budget),
        )
        self.commit(changes.Change(session_id=new_id(), run_id=run_id, admit=admit))
        self.declared[run_id] = budget

    @rule(age=ages, asked=st.lists(budgets, min_size=1, max_size=3))
    def delegate(self, age, asked):
        run, events = self.holder(age), []
        for budget in asked:
            child = log.ChildRequest(timeout_seconds=2000, started=log.RunStarted(budget=budget))
            wait = log.WaitStarted(wait_id=new_id(), step_id=new_id(), child=child)
            events.append(log.Event(wait_started=wait))
        if self.append(run, *events):
            told = self.events(run.id, "child_started")[-len(asked) :]
            for started, budget in zip(told, asked, strict=True):
                self.declared[started.child_run_id] = budget
                self.parents[started.child_run_id] = run.id
                assert self.runs[started.child_run_id].seconds_left <= run.seconds_left

    @rule(age=ages, tokens=st.integers(1, 20))
    def attempt(self, age, tokens):
        quote = log.Quote(output_tokens=tokens, price={"output": PRICE})
        self.append(
            self.holder(age), log.Event(model_requested={"step_id": new_id(), "quote": quote})
        )

    @rule(age=ages, part=st.sampled_from([0, 0.5, 1, None]))
    def report_usage(self, age, part):
        run = self.holder(age)
        for step_id, held in list(run.open_work.attempts.items())[:1]:
            made = None if part is None else int(held.output_tokens * part)
            usage = {"input_tokens": 0, "output_tokens": made}
            self.append(run, log.Event(usage_reported={"step_id": step_id, "usage": usage}))

    @rule(age=ages)
    def call_tool(self, age):
        self.append(self.holder(age), log.Event(tool_requested={"tool_call_id": new_id()}))

    @rule(age=ages)
    def give_up_a_step(self, age):
        run = self.holder(age)
        for wait in list(run.open_work.waits.values())[:1]:
            self.append(run, log.Event(node_ended={"ending": {"step_id": wait.step_id}}))

    @rule(age=ages, has_heard=st.booleans())
    def park(self, age, has_heard):
        run = self.holder(age)
        self.append(run, park=True, heard_through=run.last_sequence * has_heard)
        assert has_heard or not run.open_work.news or self.runs[run.id].status == "running"

    @rule(age=ages)
    def complete(self, age):
        self.append(self.holder(age), log.Event(run_completed={}))

    @rule(age=ages)
    def cancel(self, age):
        self.propose(pick(self.runs.values(), age), cancel=changes.Cancel())

    @rule()
    def let_time_pass(self):
        self.now += timedelta(seconds=15)
        for run in list(self.runs.values()):
            if any(due and due <= self.now for due in (run.wake_at, run.deadline)):
                self.propose(run, expire=changes.Expire())
                assert self.runs[run.id].ended_at

    def used(self, run_id):
        """By the logs alone. An attempt without a count is taken at its quote."""
        tokens = {
            each.step_id: each.quote.output_tokens
            for each in self.events(run_id, "model_requested")
        }
        for each in self.events(run_id, "usage_reported"):
            if each.usage.HasField("output_tokens"):
                tokens[each.step_id] = each.usage.output_tokens
        started = self.events(run_id, "child_started")
        own = Counter(
            attempts=len(tokens),
            tokens=sum(tokens.values()),
            cost=PRICE * sum(tokens.values()),
            tool_calls=len(self.events(run_id, "tool_requested")),
            children=len(started),
        )
        return sum((self.used(each.child_run_id) for each in started), own)

    @invariant()
    def no_tree_overspends_and_what_is_unused_returns(self):
        for run in self.runs.values():
            used = self.used(run.id)
            assert all(used[name] <= most for name, most in self.declared[run.id].items())
            if not (run.open_work.children or run.open_work.attempts):
                for measure, purse in run.open_work.purses.items():
                    assert (purse.used, purse.reserved) == (used[measure], 0)

    @invariant()
    def each_child_ends_once_and_before_its_parent(self):
        for run in self.runs.values():
            children = [self.runs[key] for key, parent in self.parents.items() if parent == run.id]
            told = [each.child_run_id for each in self.events(run.id, "child_ended")]
            assert sorted(told) == sorted(each.id for each in children if each.ended_at)
            assert len(self.events(run.id, "wait_ended")) == len(told)
            open_ones = [each for each in children if not each.ended_at]
            going = sum(not each.blocked_by for each in open_ones)
            assert going <= self.declared[run.id].get("parallel", going)
            assert bool(going) == bool(open_ones)
            assert not (run.ended_at and open_ones)
            assert run.status != "parked" or (going and not run.open_work.news)


TestTrees = Trees.TestCase
TestTrees.settings = settings(max_examples=60, stateful_step_count=30)
