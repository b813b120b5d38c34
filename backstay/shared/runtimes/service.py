"""All of a document or speech service but its engines."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from google.protobuf.descriptor import FileDescriptor

from backstay.agent.v1 import artifacts_pb2, delegation_pb2, runs_pb2, trajectories_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import Opening
from backstay.internal.store.v1.changes_pb2 import Change
from backstay.local import LocalError
from backstay.local.models import folder_of
from backstay.shared.capacity import Capacity
from backstay.shared.directory import Directory, RemoteDirectory
from backstay.shared.guard import Actor, Guard
from backstay.shared.logs import log
from backstay.shared.refusals import Refusals
from backstay.shared.rpc.channel import Peer, connect
from backstay.shared.rpc.server import serve_grpc
from backstay.shared.run_api.artifacts import ArtifactServicer
from backstay.shared.run_api.delegation import DelegationServicer
from backstay.shared.run_api.runs import RunServicer
from backstay.shared.run_api.trajectories import TrajectoryServicer
from backstay.shared.runner.engine import ActiveRun, Engine
from backstay.shared.runner.runner import Runner
from backstay.shared.runtimes.attended import AttendedRuns, Judge, Work
from backstay.shared.runtimes.model_names import LocalModel
from backstay.shared.runtimes.pool import Pool
from backstay.shared.runtimes.task import Task, open_task, source_id_in
from backstay.shared.scratch import remove_abandoned
from backstay.shared.settings import RuntimeSettings
from backstay.shared.store.artifacts import ArtifactReader
from backstay.shared.store.commits import CommitStream
from backstay.shared.store.feed import EventFeed
from backstay.shared.tasks import is_outage, spawn
from backstay.statuses import to_message

T = TypeVar("T")
# Carries a task from its saved parts to `task.complete`. It raises BackstayError to fail the run.
Perform = Callable[[Task], Awaitable[None]]


@asynccontextmanager
async def open_runtime(name: str, settings: RuntimeSettings) -> AsyncIterator["Runtime"]:
    remove_abandoned("run")
    size = settings.model_workers or os.cpu_count() or 1
    async with (
        Pool(size, settings.model_worker_bytes).running() as pool,
        connect(settings.session_store_address, settings) as store,
        CommitStream(store).running() as commits,
        EventFeed(store, settings.stream_heartbeat_seconds).running() as feed,
    ):
        yield Runtime(name, settings, pool, store, commits, feed)


class Runtime:
    def __init__(
        self,
        name: str,
        settings: RuntimeSettings,
        pool: Pool,
        store: Peer,
        commits: CommitStream,
        feed: EventFeed,
    ) -> None:
        self.pool = pool
        self.store = store
        self.directory = Directory(RemoteDirectory(store))
        self._settings = settings
        self.commits = commits
        self.feed = feed
        self._attended = AttendedRuns(commits, self.directory)
        self._folders: dict[LocalModel, asyncio.Task[Path]] = {}
        self._engines: dict[str, Engine] = {}
        self._runner = Runner(
            store, commits, self.directory, self._engines, settings.most_runs, name
        )
        self.capacity = Capacity(lambda: self._runner.peers + 1)

    @asynccontextmanager
    async def serving(
        self, engines: Mapping[str, Perform], servicers: Mapping[FileDescriptor, object] = {}
    ) -> AsyncIterator[None]:
        """`engines` is by the `engine` of the operations. `servicers` are served beside runs."""
        store, directory, settings = self.store, self.directory, self._settings
        for name, perform in engines.items():
            self._engines[name] = _Engine(store, settings, self._attended, perform)
        runs = RunServicer(
            store, self.commits, self.feed, directory, self._runner, self._check_source
        )
        common = {
            runs_pb2.DESCRIPTOR: runs,
            trajectories_pb2.DESCRIPTOR: TrajectoryServicer(store, directory, runs),
            delegation_pb2.DESCRIPTOR: DelegationServicer(store, runs),
            artifacts_pb2.DESCRIPTOR: ArtifactServicer(
                store, directory, settings.max_artifact_bytes
            ),
        }
        async with (
            serve_grpc(
                settings,
                directory,
                {**common, **servicers},
                grace_seconds=0.5,
                on_refusal=Refusals(store, directory).record,
                probe=lambda: directory.judge(Guard.require_release),
            ),
            self._runner.running(settings.drain_seconds),
        ):
            yield

    def attend(
        self, caller: Actor, key: str, given: Any, work: Work[T], also: Judge | None = None
    ) -> AsyncGenerator[T]:
        """For a streaming RPC: what `work` sends, in a run that closing this cancels.

        The caller is judged all along, and `also` may refuse them too.
        """
        return self._attended.attend(self._runner, caller, key, given, work, also)

    async def folder_of(self, model: LocalModel) -> Path:
        """It is fetched on first use, unless the site is offline."""
        if model not in self._folders:
            self._folders[model] = spawn(asyncio.to_thread(folder_of, model))
        try:
            return await asyncio.shield(self._folders[model])
        except LocalError as problem:
            self._folders.pop(model, None)
            log.warning("a model is missing", extra={"problem": str(problem)})
            message = (
                f"The {self._runner.runtime} service lacks a model, and its log says why. "
                "Run `backstay models pull`, or mend the model's name in backstay.yaml."
            )
            raise BackstayError(Code.MODEL_ROUTE_UNAVAILABLE, message) from None

    async def _check_source(self, change: Change) -> None:
        """The store gives the refusal, unless this is a repeat of a run that it has admitted."""
        admit = change.admit
        source_id = source_id_in(msgspec.json.decode(admit.started.input_json))
        if source_id is None:
            return
        try:
            opening = Opening(artifact_id=source_id, actor_id=admit.actor_id)
            await ArtifactReader(self.store).open(opening)
        except BackstayError as refusal:
            if is_outage(refusal):
                raise
            admit.refusal.CopyFrom(to_message(refusal))


@dataclass(frozen=True)
class _Engine:
    store: Peer
    settings: RuntimeSettings
    attended: AttendedRuns
    perform: Perform

    async def execute(self, run: ActiveRun) -> None:
        async with open_task(self.store, run, self.settings.max_artifact_bytes) as task:
            await (self.attended.execute if task.started.attended else self.perform)(task)
