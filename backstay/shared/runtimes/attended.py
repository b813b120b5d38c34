"""Runs that last as long as a caller's stream, and so stay on the replica that has the stream."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Cancel, Change
from backstay.shared.admissions import own_admission
from backstay.shared.directory import Directory
from backstay.shared.guard import Actor, Guard
from backstay.shared.ids import new_id
from backstay.shared.runner.runner import Runner
from backstay.shared.runtimes.task import Task
from backstay.shared.store.commits import CommitStream
from backstay.shared.tasks import spawn

T = TypeVar("T")
# Is given its task, and a function that sends the caller a response. It ends with `task.complete`.
Work = Callable[[Task, Callable[[T], Awaitable[None]]], Awaitable[None]]
Judge = Callable[[Guard], object]

_WAITING_RESPONSES = 16
_CHECK_SECONDS = 1


@dataclass
class _Stream(Generic[T]):
    work: Work[T]
    responses: asyncio.Queue[T] = field(default_factory=lambda: asyncio.Queue(_WAITING_RESPONSES))
    started: bool = False
    ended: asyncio.Future[BaseException | None] = field(default_factory=asyncio.Future)


class AttendedRuns:
    def __init__(self, commits: CommitStream, directory: Directory) -> None:
        self._commits = commits
        self._directory = directory
        self._streams: dict[str, _Stream[Any]] = {}

    async def execute(self, task: Task) -> None:
        stream = self._streams.get(task.run.lease.run_id)
        if stream is None or stream.started:
            raise _interrupted()
        stream.started = True
        try:
            await stream.work(task, stream.responses.put)
        except BaseException as failure:
            stream.ended.set_result(failure)
            raise
        stream.ended.set_result(None)

    async def attend(
        self, runner: Runner, caller: Actor, key: str, given: Any, work: Work[T], also: Judge | None
    ) -> AsyncGenerator[T]:
        run_id, stream = new_id(), _Stream(work)

        def judge(guard: Guard) -> None:
            guard.operation(guard.confirm(caller).id, key)
            if also:
                also(guard)

        def admission(guard: Guard) -> Change:
            judge(guard)
            return _admission(runner, guard, caller, key, given, run_id)

        self._streams[run_id], admitted = stream, True
        following = asyncio.create_task(stream.responses.get())
        watching = asyncio.create_task(self._cancel_once_refused(judge, run_id, caller.id))
        try:
            try:
                await self._directory.judge_and_commit(admission, runner.admit)
            except BackstayError:
                admitted = False
                raise
            while not (stream.ended.done() and stream.responses.empty() and not following.done()):
                awaited: list[asyncio.Future[Any]] = [following, stream.ended]
                await asyncio.wait(
                    awaited, timeout=_CHECK_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                await self._directory.judge(judge)
                if following.done():
                    yield following.result()
                    following = asyncio.create_task(stream.responses.get())
                elif not (stream.started or runner.holds(run_id)):
                    raise _interrupted()
            if isinstance(failure := stream.ended.result(), asyncio.CancelledError):
                raise _interrupted()
            if failure:
                raise failure
        finally:
            following.cancel()
            watching.cancel()
            del self._streams[run_id]
            if admitted and not stream.ended.done():
                spawn(self._cancel(run_id, caller.id))

    async def _cancel_once_refused(self, judge: Judge, run_id: str, actor_id: str) -> None:
        """`attend` judges nothing while it waits for a caller who has stopped reading."""
        with suppress(BackstayError):
            while True:
                await asyncio.sleep(_CHECK_SECONDS)
                await self._directory.judge(judge)
        await self._cancel(run_id, actor_id)

    async def _cancel(self, run_id: str, actor_id: str) -> None:
        cancel = Cancel(reason="its stream was closed", actor_id=actor_id)
        with suppress(BackstayError):
            await self._commits.commit(Change(session_id=run_id, run_id=run_id, cancel=cancel))


def _admission(
    runner: Runner, guard: Guard, caller: Actor, key: str, given: Any, run_id: str
) -> Change:
    operation = guard.release.operations[key]
    if operation.runtime != runner.runtime:
        raise BackstayError(Code.OPERATION_NOT_FOUND, f"A module has replaced {key} with its own.")
    change = own_admission(
        guard, operation, given, tenant=caller.tenant, actor_id=caller.id, run_id=run_id
    )
    change.admit.idempotency_key = f"\tstream\t{run_id}"  # No caller's key has a tab.
    change.admit.no_room = f"The {runner.runtime} service is full." if runner.is_full else ""
    change.admit.started.attended = True
    return change


def _interrupted() -> BackstayError:
    message = "The run was cancelled, timed out or lost its stream. Open another."
    return BackstayError(Code.STREAM_INTERRUPTED, message)
