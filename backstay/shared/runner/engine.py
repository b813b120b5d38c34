"""What an engine is, and what it is handed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from backstay.agent.v1.runs_pb2 import Citation
from backstay.internal.store.v1.changes_pb2 import Lease
from backstay.internal.store.v1.log_pb2 import Event, RunCompleted, RunStarted
from backstay.shared.delegation import as_delegated, require_ancestors
from backstay.shared.directory import Directory
from backstay.shared.guard import Guard
from backstay.shared.release import Operation, Release
from backstay.shared.runner.run_log import RunLog
from backstay.shared.screening import Screen
from backstay.shared.store.forgetting import Forgetting
from backstay.shared.tasks import patiently

T = TypeVar("T")


@dataclass(slots=True)
class ActiveRun:
    lease: Lease
    log: RunLog
    directory: Directory
    # As the run pinned them.
    release: Release
    operation: Operation
    # Set when the run's log holds nothing else, which saves reading it.
    started: RunStarted | None
    forgetting: Forgetting
    # The lease has been given up: the run has ended, or waits for people.
    released: bool = False
    # Other operations whose text it carries, so that their data policy binds it too.
    carries: tuple[str, ...] = ()
    _leased_at: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.lease.HasField("delegation"):
            self.operation = as_delegated(self.operation, self.lease.delegation)

    @property
    def seconds_left(self) -> float:
        return self.lease.seconds_left - (time.monotonic() - self._leased_at)

    def step_id(self, step: int) -> str:
        return f"step-{step}"

    def call_id(self, step: int, number: int) -> str:
        return f"{self.lease.run_id}.{step}.{number}"

    def screen_under(self, guard: Guard) -> Screen:
        """The strictest of its own policy and what it and its ancestors now have."""
        keys = (self.operation.key, *self.lease.delegation.ancestors, *self.carries)
        return Screen.of(self.release, self.operation).tightened(guard.release, keys)

    def require_authority(self, guard: Guard) -> Operation:
        """Gives the operation as the current release has it."""
        current = guard.operation(self.lease.actor_id, self.operation.key)
        guard.require_use(self.lease.actor_id, self.operation)
        if self.lease.HasField("delegation"):
            require_ancestors(guard, self.lease.actor_id, self.lease.delegation)
        return current

    async def commit_authorized(self, prepare: Callable[[Guard], tuple[Sequence[Event], T]]) -> T:
        """Commit the events that `prepare` gives, if the actor may run the operation right now.

        It is called again whenever the store finds that the guard it was given is out of date.
        """

        def judge(guard: Guard) -> tuple[int, Sequence[Event], T]:
            self.require_authority(guard)
            return guard.revision, *prepare(guard)

        async def commit(judged: tuple[int, Sequence[Event], T]) -> T:
            revision, events, prepared = judged
            await self.log.commit(*events, directory_revision=revision)
            return prepared

        return await patiently(lambda: self.directory.judge_and_commit(judge, commit))

    async def confirm_authority(self) -> None:
        """Commit what is pending if the actor may still run the operation. It renews the grant."""
        await self.commit_authorized(lambda _: ((), None))

    async def complete(
        self, *events: Event, output_json: bytes | None = None, citations: Sequence[Citation] = ()
    ) -> None:
        """End the run. Without `output_json`, the output is the text of its last step."""
        completed = RunCompleted(output_json=output_json, citations=citations)
        await self.log.commit(*events, Event(run_completed=completed))
        self.released = True

    async def park(self) -> None:
        """Let go of the run until what it waits for is settled. It is then executed anew."""
        await self.log.commit(park=True)
        self.released = True

    async def rest(self, seconds: float) -> None:
        """Let go of the run, and stop its clock, while something that it needs is away."""
        self.log.rest_seconds = seconds
        await self.park()


class Engine(Protocol):
    async def execute(self, run: ActiveRun) -> None:
        """Carry a run from wherever its log stands to `run.complete` or `run.park`.

        Raise BackstayError to fail it. The task is cancelled when the run ends elsewhere.
        """
