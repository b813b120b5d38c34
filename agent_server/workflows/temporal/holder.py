"""The driver on a run's holder, when it is Temporal that says what to perform and when to park."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from agent_server.workflows.driver import Driver
from agent_server.workflows.execution import Executor, execution_of
from agent_server.workflows.progress import Progress, fact_of
from agent_server.workflows.temporal.link import Link
from agent_server.workflows.temporal.messages import (
    MOST_BYTES,
    Course,
    Dropped,
    Held,
    Waiting,
    to_payload,
)
from agent_server.workflows.temporal.shape import shape_of
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.workflows.addresses import Address
from backstay.shared.workflows.interpreter import Request
from backstay.shared.workflows.messages import Cancel, Command, Execute, Fact, Failed, Sleep

REST_SECONDS = 2
# After so long with nothing to do, the Temporal workflow may be gone, and is told again.
_SILENCE_SECONDS = 5

Outcome = Fact | Waiting | Dropped


class Holder(Driver):
    def __init__(
        self,
        link: Link,
        holders: dict[tuple[str, int], "Holder"],
        run: ActiveRun,
        progress: Progress,
        executors: Mapping[type, Executor],
        events: RunEvents,
    ) -> None:
        super().__init__(run, progress, executors, events)
        self._link = link
        self._holders = holders  # By run and epoch, for activities to find.
        # They are kept, so that an activity which Temporal retries gets the first one's outcome.
        self._outcomes: dict[str, asyncio.Future[Outcome]] = {}
        self._set_aside_ids: set[str] = set()
        self._heard = run.log.heard_through
        self._told: int | None = None
        self._may_park_at: int | None = None
        self._last_contact = time.monotonic()

    async def drive(self) -> None:
        key = self._run.lease.run_id, self._run.lease.epoch
        self._holders[key] = self
        try:
            await super().drive()
        finally:
            del self._holders[key]
            for execution_id in list(self._outcomes):
                self._answer(execution_id, Dropped())

    async def perform(self, request: Request) -> Outcome:
        """What it gives has committed."""
        if request.id not in self._outcomes:
            if not self._progress.is_pending(Address.of(request.id), request.id):
                return Dropped()
            self._outcomes[request.id] = asyncio.get_running_loop().create_future()
            self._set_aside_ids.discard(request.id)
            super()._accept([request])
            self._attention.set()
        outcome = await asyncio.shield(self._outcomes[request.id])
        self._last_contact = time.monotonic()
        if not isinstance(outcome, Dropped):
            with suppress(BackstayError):  # The lease is over, and the log has the last word.
                await self._run.log.commit()
                return outcome
        return Dropped()

    def park(self, heard: int) -> None:
        """Every open node waits, as far as Temporal has heard."""
        self._may_park_at = max(heard, self._may_park_at or 0)
        self._attention.set()

    async def _await_work(self) -> None:
        self._attention.clear()
        is_told = self._told == self._heard or await self._tell()
        await self._await_attention(None if is_told else REST_SECONDS)

    async def _idle(self) -> None:
        silence = time.monotonic() - self._last_contact
        if self._may_park_at == self._heard or self._has_seen_all_wait():
            await super()._idle()
        elif self._told != self._heard or silence >= _SILENCE_SECONDS:
            if self._told is not None:
                await self._run.log.commit()  # It raises if the store has refused this holder.
            if not await self._tell():
                await self._run.rest(REST_SECONDS)
        else:
            self._attention.clear()
            await self._await_attention(_SILENCE_SECONDS - silence)

    def _has_seen_all_wait(self) -> bool:
        """Only Temporal knows of those that began to wait under an earlier lease."""
        waiting, interpreter = self._set_aside_ids, self._progress.interpreter
        return bool(waiting) and all(each.id in waiting for each in interpreter.pending())

    async def _await_attention(self, seconds: float | None) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._attention.wait(), seconds)

    async def _tell(self) -> bool:
        progress, heard = self._progress, self._heard
        executions = progress.executions.values()
        news = {each.id: each.news for each in executions if each.news or each.has("wait_started")}
        epoch, state = self._run.lease.epoch, progress.interpreter.state
        held = Held(epoch, self._link.own_queue, state, heard, news)
        if max(len(to_payload(each).data) for each in (self._course, held)) > MOST_BYTES:
            message = "The workflow has more nodes, or more of them open, than Temporal can hold."
            raise BackstayError(Code.WORKFLOW_LIMIT_EXCEEDED, message)
        name = f"backstay-run-{self._course.run_id}"
        if told := await self._link.signal("backstay.run", name, self._course, "held", held):
            self._told, self._last_contact = heard, time.monotonic()
        return told

    @cached_property
    def _course(self) -> Course:
        lease = self._run.lease
        return Course(lease.session_id, lease.run_id, shape_of(self._progress.graph))

    def _accept(self, commands: list[Command] | list[Request]) -> None:
        """The rest wait until the interpreter in Temporal asks for them too."""
        cancels: list[Command] = [each for each in commands if isinstance(each, Cancel)]
        super()._accept(cancels)
        for command in commands:
            if isinstance(command, Cancel):
                self._answer(command.id, Dropped())

    def _record(self, event: Event) -> None:
        super()._record(event)
        ended = event.node_advanced if event.HasField("node_advanced") else event.node_ended
        if ended.execution:
            fact = fact_of(ended)
            # A module chooses its own codes, and the interpreter has no use for them.
            self._answer(fact.id, replace(fact, code="") if isinstance(fact, Failed) else fact)

    def _set_aside(self, request: Execute | Sleep) -> None:
        self._answer(request.id, Waiting(self._progress.execution(request.id).news))
        del self._outcomes[request.id]  # It is performed anew when it has news.
        self._set_aside_ids.add(request.id)

    def _hear(self, event: Event) -> None:
        super()._hear(event)
        self._heard = event.sequence
        self._set_aside_ids.discard(execution_of(event.wait_ended.wait_id))

    def _answer(self, execution_id: str, outcome: Outcome) -> None:
        if (future := self._outcomes.get(execution_id)) and not future.done():
            future.set_result(outcome)
