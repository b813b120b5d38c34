"""The default driver: performs the interpreter's commands, and records its facts in the run's log.

Nothing here waits for a commit. What it records leaves with the next thing that does, which is the
start of the next node's work. So no effect comes before its causes have committed, and a node's
end shares a commit with the next one's start.
"""

import asyncio
from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from agent_server.workflows.execution import Executor, Result, Task, execution_of
from agent_server.workflows.progress import NEWS, Progress, lineage
from backstay.agent.v1 import events_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event, NodeEnded
from backstay.shared import tracing
from backstay.shared.limits import MAX_WORKING_NODES
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.tasks import patiently
from backstay.shared.workflows.addresses import Address, node_at
from backstay.shared.workflows.interpreter import Request
from backstay.shared.workflows.messages import Cancel, Command, Compute, Done, Execute, Sleep
from backstay.statuses import from_message, to_message

# Nodes that need no commit still have to let other runs in, and to be stopped by a cancel.
_COMPUTED_PER_COMMIT = 100

# These are about the run, so no node's policy can get past them.
_FATAL = {
    Code.LEASE_LOST,
    Code.FORBIDDEN,
    Code.OPERATION_DISABLED,
    Code.OPERATION_NOT_FOUND,
    Code.LICENSE_NOT_ALLOWED,
    Code.RELEASE_INCOMPATIBLE,
    Code.SOURCE_WITHDRAWN,
    Code.INTERNAL,
}
_NO_USE_RETRYING = {
    Code.APPROVAL_REJECTED,
    Code.BUDGET_EXCEEDED,
    Code.BUDGET_UNMEASURABLE,
    Code.EGRESS_REFUSED,
    Code.RUN_CANCELLED,
    Code.TOOL_DENIED,
}


class Driver:
    def __init__(
        self,
        run: ActiveRun,
        progress: Progress,
        executors: Mapping[type, Executor],
        events: RunEvents,
    ) -> None:
        self._run = run
        self._progress = progress
        self._executors = executors
        self._events = events
        self._to_compute: deque[Compute] = deque()
        self._to_execute: deque[Execute | Sleep] = deque()
        self._working: dict[str, asyncio.Task[None]] = {}
        self._finished: deque[tuple[Execute | Sleep, Result | Exception | None]] = deque()
        self._waiting: dict[str, Execute | Sleep] = {}
        self._has_news: set[str] = set()  # It came while they were working.
        self._computed = 0
        self._attention = asyncio.Event()

    async def drive(self) -> None:
        """Until the workflow has its ending, or the run is parked."""
        run, log, progress = self._run, self._run.log, self._progress
        log.on_news = self._attention.set
        self._end_abandoned_steps()
        self._accept(progress.interpreter.pending())
        try:
            while not (progress.ending or run.released):
                if self._finished:
                    await self._finish(*self._finished.popleft())
                elif self._to_compute:
                    await self._compute(self._to_compute.popleft())
                elif self._to_execute and len(self._working) < MAX_WORKING_NODES:
                    await self._launch(self._to_execute.popleft())
                elif log.news > log.heard_through:
                    await self._read_news()
                elif self._working:
                    await self._await_work()
                else:
                    await self._idle()
        finally:
            log.on_news = None
            if tasks := list(self._working.values()):
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    async def _read_news(self) -> None:
        run_id, log = self._run.lease.run_id, self._run.log
        log.heard_through = await self._events.read(run_id, NEWS, self._hear, log.heard_through)

    async def _await_work(self) -> None:
        self._attention.clear()
        await self._attention.wait()

    async def _idle(self) -> None:
        log = self._run.log
        await log.commit()  # Its answer may bring news, which saves a replay.
        if log.news <= log.heard_through:
            await self._run.park()

    def _accept(self, commands: list[Command] | list[Request]) -> None:
        for command in commands:
            if isinstance(command, Compute):
                self._to_compute.append(command)
            elif isinstance(command, Execute | Sleep):
                self._to_execute.append(command)
            elif isinstance(command, Cancel) and not self._progress.ending:
                self._waiting.pop(command.id, None)
                if task := self._working.pop(command.id, None):
                    task.cancel()

    def _record(self, event: Event) -> None:
        self._run.log.add(event, hurry=False)
        self._accept(self._progress.take(event))

    async def _open(self, request: Request) -> bool:
        """Starts its step if that is new, and says whether to go on with it."""
        address, progress = Address.of(request.id), self._progress
        if not progress.is_pending(address, request.id):
            return False
        if (step_id := address.at()) not in progress.open_steps:
            started = events_pb2.NodeStarted(
                node_id=address.node_id, step_id=step_id, attempt=address.attempt
            )
            self._record(Event(node_started=started))
        # The node that failed may have been safe to repeat, and the body around it not.
        if address.attempt > 1 and address.phase in ("backoff", "enter"):
            if progress.has_children(address):  # Only their endings say what they have done.
                await self._run.log.commit()
                await self._read_news()
            if not await self._may_repeat(address):
                await self._fail(request, from_message(progress.last_error))
                return False
        return True

    async def _compute(self, request: Compute) -> None:
        if not await self._open(request):
            return
        try:
            fact, value = self._progress.values.compute(request.id)
        except BackstayError as error:
            await self._fail(request, error)
        else:
            self._succeed(fact, Result(value))
        self._computed += 1
        if self._computed % _COMPUTED_PER_COMMIT == 0:
            await self._run.confirm_authority()

    async def _launch(self, request: Execute | Sleep) -> None:
        if await self._open(request):
            self._working[request.id] = asyncio.create_task(self._execute(request))

    async def _execute(self, request: Execute | Sleep) -> None:
        progress, outcome = self._progress, None
        try:
            subject: Any = request
            given = {}
            if isinstance(request, Execute):
                subject = node_at(progress.graph, request.id)
                given = progress.values.evaluate(request.id)
            execution = progress.execution(request.id)
            will_call = partial(progress.note_call, request.id)
            uses, quoted = progress.uses.values(), progress.quoted_by(subject, request.id)
            task = Task(self._run, progress.started, execution, given, uses, will_call, quoted)
            with tracing.span("node", step_id=request.id):
                outcome = await self._executors[type(subject)](subject, task)
        except Exception as error:
            self._finished.append((request, error))
        else:
            self._finished.append((request, outcome))
        self._attention.set()

    async def _finish(self, request: Execute | Sleep, outcome: Result | Exception | None) -> None:
        has_news = request.id in self._has_news
        self._has_news.discard(request.id)
        if not self._working.pop(request.id, None):  # It has been cancelled since.
            return
        if isinstance(outcome, Result):
            self._succeed(Done(request.id), outcome)
        elif isinstance(outcome, BackstayError) and outcome.code not in _FATAL:
            await self._fail(request, outcome)
        elif outcome is not None:
            raise outcome
        elif has_news:
            self._to_execute.append(request)
        else:
            self._set_aside(request)

    def _set_aside(self, request: Execute | Sleep) -> None:
        self._waiting[request.id] = request

    def _hear(self, event: Event) -> None:
        self._progress.take(event)
        execution_id = execution_of(event.wait_ended.wait_id)
        if request := self._waiting.pop(execution_id, None):
            self._to_execute.append(request)
        elif execution_id in self._working:
            self._has_news.add(execution_id)

    def _succeed(self, fact: Done, result: Result) -> None:
        address = Address.of(fact.id)
        ended = NodeEnded(execution=fact.id, holds=fact.holds, size=fact.size)
        if result.held_in is None:
            ended.output_json = msgspec.json.encode(result.value)
        else:
            self._run.log.add(result.held_in, hurry=False)
        if address.phase in ("", "leave"):
            self._end_step(address, events_pb2.NODE_STATE_COMPLETED, ended)
        else:
            self._record(Event(node_advanced=ended))

    async def _fail(self, request: Request, error: BackstayError) -> None:
        address = Address.of(request.id)
        may_retry = error.code not in _NO_USE_RETRYING and await self._may_repeat(address)
        ended = NodeEnded(execution=request.id, error=to_message(error), may_retry=may_retry)
        self._end_step(address, events_pb2.NODE_STATE_FAILED, ended)
        self._end_abandoned_steps(failed=request.id)

    def _end_abandoned_steps(self, failed: str = "") -> None:
        """If the run is failing, its end cancels the rest, and names their running commands."""
        around = {address.at() for address in lineage(failed)}
        for step_id in self._progress.abandoned_steps():
            if step_id in around:
                ended = NodeEnded(error=self._progress.last_error)
                self._end_step(Address.of(step_id), events_pb2.NODE_STATE_FAILED, ended)
            elif not self._progress.ending:
                self._end_step(Address.of(step_id), events_pb2.NODE_STATE_CANCELLED, NodeEnded())

    def _end_step(
        self, address: Address, state: events_pb2.NodeState.ValueType, ended: NodeEnded
    ) -> None:
        ending = ended.ending
        ending.node_id, ending.step_id, ending.state = address.node_id, address.at(), state
        if ended.error.code:
            ending.error_code = ended.error.code
        self._record(Event(node_ended=ended))

    async def _may_repeat(self, address: Address) -> bool:
        judge = partial(self._run.directory.judge, lambda guard: guard.release)
        return self._progress.may_repeat(address, (self._run.release, await patiently(judge)))
