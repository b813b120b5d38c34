"""The engine of workflows when Temporal drives them: this replica's workers and activities."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial

from temporalio import activity, runtime
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from agent_server.workflows.engine import WorkflowEngine
from agent_server.workflows.temporal.holder import REST_SECONDS, Holder
from agent_server.workflows.temporal.messages import (
    CONVERTER,
    Answer,
    Course,
    Dropped,
    Held,
    Park,
    Perform,
    Tick,
    Time,
)
from agent_server.workflows.temporal.workflow import HEARTBEAT_SECONDS, RunWorkflow
from backstay.agent.v1.runs_pb2 import RunStatus
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Change, Expire
from backstay.shared import metrics
from backstay.shared.ids import new_id
from backstay.shared.logs import log
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.store.commits import CommitStream
from backstay.shared.tasks import repeating, spawn
from backstay.shared.temporal import PATIENCE, Temporal

_PROBE_SECONDS = 2
# The runner's slots and each run's own limit bound the work. An activity only waits for it.
_MOST_ACTIVITIES = 100_000


class TemporalEngine:
    def __init__(
        self, temporal: Temporal, workflows: WorkflowEngine, commits: CommitStream
    ) -> None:
        # Only a run's holder can perform its nodes, so each replica has a queue of its own too.
        self.queue = f"{temporal.task_queue}-{new_id()}"
        self.holders: dict[tuple[str, int], Holder] = {}
        self._temporal = temporal
        self._workflows = workflows
        self._commits = commits
        self._client: Client | None = None  # Only while Temporal answers.
        self._has_tried = asyncio.Event()
        self._workers: set[asyncio.Task[None]] = set()
        forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio"))
        logs = runtime.LoggingConfig(runtime.TelemetryFilter("ERROR", "ERROR"), forwarding)
        self._runtime = runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=logs))

    @asynccontextmanager
    async def running(self) -> AsyncIterator["TemporalEngine"]:
        """It does not wait for Temporal, which no other kind of run needs."""
        async with repeating(self._stay_connected, pause=1):
            yield self
        if self._workers:
            await asyncio.wait(self._workers, timeout=PATIENCE.total_seconds())

    async def execute(self, run: ActiveRun) -> None:
        await self._has_tried.wait()
        if self._client:
            await self._workflows.execute(run, partial(Holder, self))
        else:
            await run.rest(REST_SECONDS)

    async def tell(self, course: Course, held: Held) -> bool:
        if self._client:
            with suppress(RPCError):
                await self._client.start_workflow(
                    RunWorkflow.run,
                    course,
                    id=f"backstay-run-{course.run_id}",
                    task_queue=self._temporal.task_queue,
                    start_signal="held",
                    start_signal_args=[held],
                    rpc_timeout=PATIENCE,
                )
                return True
        return False

    @activity.defn(name="perform")
    async def _perform(self, perform: Perform) -> Answer:
        holder = self.holders.get((perform.run_id, perform.epoch))
        if holder is None:
            return Answer(Dropped())
        # The work is the holder's, so it goes on if this attempt is given up.
        outcome = spawn(holder.perform(perform.request))
        while not (await asyncio.wait([outcome], timeout=HEARTBEAT_SECONDS))[0]:
            activity.heartbeat()
        return Answer(outcome.result())

    @activity.defn(name="park")
    async def _park(self, park: Park) -> None:
        if holder := self.holders.get((park.run_id, park.epoch)):
            holder.park(park.heard)

    @activity.defn(name="tick")
    async def _tick(self, tick: Tick) -> Time:
        expire = Expire(keeps_time=True)
        try:
            outcome = await self._commits.commit(
                Change(session_id=tick.session_id, run_id=tick.run_id, expire=expire)
            )
        except BackstayError as error:
            if error.code == Code.NOT_FOUND:
                return Time(ending="deleted")
            raise ApplicationError(error.code) from None
        if outcome.run.HasField("ended_at"):
            return Time(RunStatus.Name(outcome.run.status).removeprefix("RUN_STATUS_").lower())
        return Time(due_seconds=outcome.due_seconds or None)

    async def _stay_connected(self) -> None:
        """Workers poll ever more seldom during an outage, so each one ends with new workers."""
        workers: list[asyncio.Task[None]] = []
        try:
            client = await self._temporal.connect(data_converter=CONVERTER, runtime=self._runtime)
            workers = [spawn(worker.run()) for worker in self._new_workers(client)]
            self._note(client)
            log.info("Temporal drives workflows")
            while not (stopped := (await asyncio.wait(workers, timeout=_PROBE_SECONDS))[0]):
                await self._temporal.probe(client)
            stopped.pop().result()
        except BackstayError as outage:
            if self._client or not self._has_tried.is_set():
                log.warning("workflows wait for Temporal", extra={"problem": outage.message})
        finally:
            self._note(None)
            for worker in workers:
                worker.cancel()
                self._workers.add(worker)
                worker.add_done_callback(self._workers.discard)

    def _note(self, client: Client | None) -> None:
        self._client = client
        self._has_tried.set()
        metrics.TEMPORAL_UP.labels(self._temporal.task_queue).set(client is not None)

    def _new_workers(self, client: Client) -> list[Worker]:
        shared = Worker(
            client,
            task_queue=self._temporal.task_queue,
            workflows=[RunWorkflow],
            activities=[self._tick],
            # The sandbox guards against what the interpreter, being pure, does not do.
            workflow_runner=UnsandboxedWorkflowRunner(),
            # A history that an upgrade cannot replay ends its workflow, and the log begins another.
            workflow_failure_exception_types=[Exception],
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )
        own = Worker(
            client,
            task_queue=self.queue,
            activities=[self._perform, self._park],
            max_concurrent_activities=_MOST_ACTIVITIES,
        )
        return [shared, own]
