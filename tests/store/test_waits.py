"""Random histories with nodes that wait: each thing ends once, and no news is lost."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from backstay.agent.v1 import events_pb2
from backstay.internal.store.v1 import changes_pb2 as changes
from backstay.internal.store.v1 import log_pb2 as log
from backstay.shared.ids import new_id
from tests.store import test_ledger
from tests.store.test_ledger import pick, recent

names = st.sampled_from(["go", "stop"])


class WaitingHistories(test_ledger.Histories):
    def __init__(self):
        super().__init__()
        self.heard, self.signals = Counter(), set()

    def of_kind(self, kind, run_id):
        return [event for event in self.log if event.run_id == run_id and event.HasField(kind)]

    @rule(age=recent, kind=st.sampled_from(["time", "signal", "approval", "model"]), name=names)
    def start_node(self, age, kind, name):
        lease, step_id = pick(self.leases, age), new_id()
        wait = log.WaitStarted(wait_id=f"{lease.run_id}.{step_id}", step_id=step_id, seconds=50)
        if kind == "signal":
            wait.signal = name
        elif kind == "approval":
            wait.ask.approval.timeout_seconds, wait.ask.node.step_id = 50, step_id
        work = (
            {"model_requested": {"step_id": step_id}} if kind == "model" else {"wait_started": wait}
        )
        started = events_pb2.NodeStarted(step_id=step_id)
        self.append(lease, log.Event(node_started=started), log.Event(**work))

    @rule(age=recent, which=recent)
    def end_node(self, age, which):
        lease = pick(self.leases, age)
        if nodes := self.ledger.runs[lease.run_id].open_work.nodes:
            self.append(lease, log.Event(node_ended={"ending": {"step_id": pick(nodes, which)}}))

    @precondition(lambda self: self.leases)
    @rule(age=recent, name=names, value=st.sampled_from([b"1", b"2"]))
    def signal(self, age, name, value):
        run_id = pick(self.leases, age).run_id
        sent = changes.Signal(received=log.SignalReceived(name=name, value_json=value))
        if not self.propose(run_id, signal=sent).HasField("error"):
            self.signals.add((run_id, name, value))

    @rule(age=recent, up_to_date=st.booleans(), rest=st.sampled_from([0, 0, 2]))
    def park(self, age, up_to_date, rest):
        lease = pick(self.leases, age)
        heard = (
            self.ledger.runs[lease.run_id].last_sequence if up_to_date else self.heard[lease.run_id]
        )
        append = changes.Append(
            lease_epoch=lease.epoch, expected_version=lease.version, park=True, heard_through=heard
        )
        append.rest_seconds = rest
        if not self.propose(lease.run_id, append=append).HasField("error"):
            lease.version += 1
            self.heard[lease.run_id] = heard

    @precondition(lambda self: self.leases)
    @rule(age=recent)
    def keep_time(self, age):
        run = self.ledger.runs[pick(self.leases, age).run_id]
        outcome = self.propose(run.id, expire=changes.Expire(keeps_time=True))
        assert (outcome.due_seconds > 0) == bool(run.open_work.waits)

    @invariant()
    def no_run_is_stranded(self):
        for run in self.ledger.open_runs(test_ledger.SESSION):
            work = run.open_work
            alarms = [work.rests_until, *(wait.alarm for wait in work.waits.values())]
            assert run.wake_at == min(filter(None, alarms), default=None)
            assert work.signals.keys().isdisjoint(wait.signal for wait in work.waits.values())
            if work.rests_until:
                assert run.status == "parked"
                assert work.rests_until > self.ledger.now
            elif run.status == "parked":
                news = [event.sequence for event in self.of_kind("wait_ended", run.id)]
                assert max(news, default=0) <= self.heard[run.id]
                assert work.awaited or work.waits

    @invariant()
    def each_wait_node_and_signal_counts_once(self):
        for run in self.ledger.runs.values():
            ends = [event.wait_ended for event in self.of_kind("wait_ended", run.id)]
            closed = Counter([*(each.wait_id for each in ends), *run.open_work.waits])
            for event in self.of_kind("wait_started", run.id):
                assert closed[event.wait_started.wait_id] == 1
            given = [each.signal_sequence for each in ends if each.signal_sequence]
            assert len(given) == len(set(given))
            received = self.of_kind("signal_received", run.id)
            assert len(received) == sum(each[0] == run.id for each in self.signals)
            started, ended = (self.of_kind(kind, run.id) for kind in ("node_started", "node_ended"))
            assert len(started) == len(ended) + len(run.open_work.nodes)
            assert not (run.ended_at and (run.open_work.nodes or run.open_work.waits))


TestWaitingHistories = WaitingHistories.TestCase
TestWaitingHistories.settings = settings(max_examples=100, stateful_step_count=40)
