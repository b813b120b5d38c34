"""Runs what this replica holds a lease for. New, queued and recovered runs take one path."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from backstay.agent.v1.events_pb2 import RunFailed
from backstay.agent.v1.runs_pb2 import Run
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import store_pb2, store_pb2_grpc
from backstay.internal.store.v1.changes_pb2 import Change, Claim, Lease
from backstay.internal.store.v1.log_pb2 import Event, RunStarted
from backstay.shared import metrics, tracing
from backstay.shared.directory import Directory
from backstay.shared.failures import as_told
from backstay.shared.logs import log
from backstay.shared.release import AGENT
from backstay.shared.rpc.channel import Peer, converted_errors
from backstay.shared.runner.engine import ActiveRun, Engine
from backstay.shared.runner.head_start import Foresee, HeadStart, foreseen_lease
from backstay.shared.runner.run_log import RunLog
from backstay.shared.store.commits import CommitStream
from backstay.shared.store.forgetting import Forgetting
from backstay.shared.store.heartbeat import Heartbeat
from backstay.shared.tasks import patiently, repeating, spawn
from backstay.statuses import to_message


@dataclass(slots=True)
class _Slot:
    """Room for one run, taken from before its lease is asked for."""

    operation_key: str = ""  # A claim learns it from the lease.
    task: asyncio.Task[None] | None = None
    leased_at: float = math.inf
    log: RunLog | None = None


class Runner:
    def __init__(
        self,
        store: Peer,
        commits: CommitStream,
        directory: Directory,
        engines: Mapping[str, Engine],
        capacity: int,
        runtime: str = AGENT,
        foresee: Foresee | None = None,
    ) -> None:
        self.runtime = runtime
        self._store = store
        self._forgetting = Forgetting(store)
        self._commits = commits
        self._directory = directory
        self._engines = engines
        self._capacity = capacity
        self._foresee = foresee
        self._slots: dict[str, _Slot] = {}
        self._heartbeat = Heartbeat(store, self._reconcile)
        self._heartbeat.state, self._heartbeat.room = store_pb2.WORKER_STATE_TAKING_RUNS, capacity
        self._heartbeat.runtime = runtime
        self.peers = 0
        self.active_by_operation: Counter[str] = Counter()
        self._backlog = False
        metrics.RUN_SLOTS.labels("used").set_function(lambda: len(self._slots))
        metrics.RUN_SLOTS.labels("free").set_function(lambda: max(0, self._room()))

    @asynccontextmanager
    async def running(self, drain_seconds: float) -> AsyncIterator["Runner"]:
        async with self._heartbeat.beating(), repeating(self._follow_nudges):
            try:
                yield self
            finally:
                await self._drain(drain_seconds)

    @property
    def is_full(self) -> bool:
        return self._room() <= 0

    def holds(self, run_id: str) -> bool:
        return run_id in self._slots

    async def admit(self, change: Change) -> Run:
        """Commit a new run, and start it here at once if its session and this replica are free."""
        admit = change.admit
        release = await self._directory.release(admit.release_digest)
        if self.is_full:
            return (await self._commits.commit(change)).run
        admit.worker_id = self._heartbeat.worker_id
        self._slots[change.run_id] = _Slot()
        self._count(change.run_id, admit.operation_key)
        if self._foresee and (lease := foreseen_lease(release, change, self._foresee)):
            # If its caller leaves, a request that has been recorded must still be sent.
            return await asyncio.shield(spawn(self._lease_with_head_start(change, lease)))
        return await self._lease(change, admit.started)

    async def _lease_with_head_start(self, change: Change, foreseen: Lease) -> Run:
        started = change.admit.started
        early = HeadStart(foreseen, spawn(self._execute(foreseen, started, foreseen=True)))
        return await self._lease(change, started, early)

    def _count(self, run_id: str, operation_key: str) -> None:
        if not (slot := self._slots[run_id]).operation_key:
            slot.operation_key = operation_key
            self.active_by_operation[operation_key] += 1

    def _room(self) -> int:
        taking = self._heartbeat.state == store_pb2.WORKER_STATE_TAKING_RUNS
        return self._capacity - len(self._slots) if taking else 0

    async def _lease(
        self, change: Change, started: RunStarted | None, early: HeadStart | None = None
    ) -> Run:
        """If the answer is lost, the next heartbeat finds the lease and claims it again."""
        slot = self._slots[change.run_id]
        try:
            outcome = await self._commits.commit(change)
            if outcome.HasField("lease"):
                self._count(change.run_id, outcome.lease.operation_key)
                if early and early.fits(outcome.lease):
                    slot.task, early = early.task, None
                else:
                    slot.task = spawn(self._execute(outcome.lease, started))
                slot.task.add_done_callback(lambda _: self._free(change.run_id))
                slot.leased_at = time.monotonic()
            return outcome.run
        finally:
            if early:
                early.task.cancel()
            if slot.task is None:
                self._free(change.run_id)

    def _free(self, run_id: str) -> None:
        slot = self._slots.pop(run_id)
        self.active_by_operation[slot.operation_key] -= bool(slot.operation_key)
        if slot.task and self._backlog:
            self._heartbeat.room = max(0, self._room())
            self._heartbeat.beat_now()

    async def _claim(self, run: store_pb2.OpenRun) -> None:
        claim = Claim(worker_id=self._heartbeat.worker_id)
        # Another replica may have been quicker, or the store be away: heartbeats ask again.
        with suppress(BackstayError):
            await self._lease(
                Change(session_id=run.session_id, run_id=run.run_id, claim=claim), None
            )

    async def _execute(
        self, lease: Lease, started: RunStarted | None, *, foreseen: bool = False
    ) -> None:
        with tracing.span(
            "run", lease.traceparent, run_id=lease.run_id, operation=lease.operation_key
        ):
            run_log = RunLog(self._commits, lease, foreseen=foreseen)
            self._slots[lease.run_id].log = run_log
            await self._execute_to_the_end(lease, started, run_log)

    async def _execute_to_the_end(
        self, lease: Lease, started: RunStarted | None, run_log: RunLog
    ) -> None:
        try:
            release = await patiently(lambda: self._directory.release(lease.release_digest))
            operation = release.operations[lease.operation_key]
            run = ActiveRun(
                lease, run_log, self._directory, release, operation, started, self._forgetting
            )
            await self._engines[operation.engine].execute(run)
            if not run.released:
                raise RuntimeError("The engine returned and still holds the run.")
            return
        except Exception as failure:
            error = as_told(failure, "a run crashed", run_id=lease.run_id)
        tracing.note(code=error.code)
        if error.code != Code.LEASE_LOST:
            log.info("a run failed", extra={"run_id": lease.run_id, "code": error.code})
            with suppress(BackstayError):  # It has ended some other way, or is someone else's.
                await run_log.commit(Event(run_failed=RunFailed(error=to_message(error))))

    def _reconcile(self, answer: store_pb2.HeartbeatResponse, asked_at: float) -> None:
        """Stop what has ended or been claimed elsewhere, and claim what is waiting."""
        held = {run.run_id for run in answer.held}
        for run_id, slot in self._slots.items():
            if slot.task and slot.leased_at < asked_at and run_id not in held:
                slot.task.cancel()
        for run in answer.held:
            if run.news and (holder := self._slots.get(run.run_id)) and holder.log:
                holder.log.hear(run.news)
        for run in (*answer.held, *answer.claimable):
            if run.run_id not in self._slots and self._room() > 0:
                self._slots[run.run_id] = _Slot()
                spawn(self._claim(run))
        self.peers = answer.peers
        self._backlog = self._room() <= 0 or bool(answer.claimable)
        self._heartbeat.room = max(0, self._room())

    async def _follow_nudges(self) -> None:
        stub = store_pb2_grpc.StoreServiceStub(self._store.channel)
        call = stub.WatchNudges(store_pb2.WatchNudgesRequest(), metadata=self._store.credential)
        try:
            with converted_errors():
                async for _ in call:
                    self._heartbeat.beat_now()
        finally:
            call.cancel()

    def _has_to_stay(self) -> bool:
        slots = self._slots.values()
        return any(not self.peers or (slot.log and not slot.log.can_move) for slot in slots)

    async def _drain(self, seconds: float) -> None:
        """Hand runs over at once if another replica can take them. Else give them time to end."""
        self._heartbeat.state, self._heartbeat.room = store_pb2.WORKER_STATE_HOLDING, 0
        self._heartbeat.beat_now()
        deadline = time.monotonic() + seconds
        if self._slots and self.peers:
            # Replicas that are stopped together must not hand over to each other.
            await asyncio.sleep(0.15)
            self._heartbeat.beat_now()
            await asyncio.sleep(0.1)
        while self._has_to_stay() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        if tasks := [slot.task for slot in self._slots.values() if slot.task]:
            log.info("handing runs over", extra={"runs": len(tasks)})
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
