"""This replica's connection to Temporal, and its workers."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio import runtime
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from agent_server.workflows.temporal.messages import CONVERTER
from backstay.errors import BackstayError
from backstay.shared import metrics
from backstay.shared.ids import new_id
from backstay.shared.logs import log
from backstay.shared.tasks import repeating, spawn
from backstay.shared.temporal import PATIENCE, Temporal

_PROBE_SECONDS = 2
# The runner's slots and each run's own limit bound the work. An activity only waits for it.
_MOST_ACTIVITIES = 100_000

Activities = tuple[Callable[..., Any], ...]


class Link:
    def __init__(self, temporal: Temporal) -> None:
        self.shared_queue = temporal.task_queue
        # Only a run's holder can perform its nodes.
        self.own_queue = f"{temporal.task_queue}-{new_id()}"
        self._temporal = temporal
        self._client: Client | None = None  # Only while Temporal answers.
        self._has_tried = asyncio.Event()
        self._stopping: set[asyncio.Task[None]] = set()
        forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio"))
        logs = runtime.LoggingConfig(runtime.TelemetryFilter("ERROR", "ERROR"), forwarding)
        self._runtime = runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=logs))

    @asynccontextmanager
    async def serving(
        self, workflows: Sequence[type], shared: Activities, own: Activities
    ) -> AsyncIterator[None]:
        """It does not wait for Temporal, which other kinds of run do not need."""

        def new_workers(client: Client) -> list[Worker]:
            return [
                Worker(
                    client,
                    task_queue=self.shared_queue,
                    workflows=workflows,
                    activities=shared,
                    # The sandbox guards against what the interpreter, being pure, does not do.
                    workflow_runner=UnsandboxedWorkflowRunner(),
                    # A history that an upgrade cannot replay ends, and the log begins another.
                    workflow_failure_exception_types=[Exception],
                    sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
                ),
                Worker(
                    client,
                    task_queue=self.own_queue,
                    activities=own,
                    max_concurrent_activities=_MOST_ACTIVITIES,
                ),
            ]

        async with repeating(lambda: self._stay_connected(new_workers), pause=1):
            yield
        if self._stopping:
            await asyncio.wait(self._stopping, timeout=PATIENCE.total_seconds())

    async def is_up(self) -> bool:
        await self._has_tried.wait()
        return self._client is not None

    async def signal(self, kind: str, name: str, start: object, signal: str, *sent: object) -> bool:
        """Starts the workflow if it is not open, and says whether Temporal has the signal."""
        if self._client:
            with suppress(RPCError):
                await self._client.start_workflow(
                    kind,
                    start,
                    id=name,
                    task_queue=self.shared_queue,
                    start_signal=signal,
                    start_signal_args=sent,
                    rpc_timeout=PATIENCE,
                )
                return True
        return False

    async def _stay_connected(self, new_workers: Callable[[Client], list[Worker]]) -> None:
        """Workers poll ever more seldom during an outage, so each one ends with new workers."""
        workers: list[asyncio.Task[None]] = []
        try:
            client = await self._temporal.connect(data_converter=CONVERTER, runtime=self._runtime)
            workers = [spawn(worker.run()) for worker in new_workers(client)]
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
                self._stopping.add(worker)
                worker.add_done_callback(self._stopping.discard)

    def _note(self, client: Client | None) -> None:
        self._client = client
        self._has_tried.set()
        metrics.TEMPORAL_UP.labels(self.shared_queue).set(client is not None)
