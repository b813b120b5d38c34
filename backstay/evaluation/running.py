"""Takes one run from its start to its end, and never leaves it open."""

import asyncio
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, Literal

from backstay.client import (
    ApprovalRequired,
    AsyncClient,
    AsyncRun,
    ChildStarted,
    Event,
    QuestionAsked,
    RunCancelled,
    RunCompleted,
    RunFailed,
    RunInfo,
    ToolOutcomeUnknown,
)
from backstay.errors import BackstayError, Code
from backstay.evaluation.scoring import Answer

Status = Literal["completed", "failed", "needs-person", "timed-out", "unavailable", "unfinished"]

# A run that fails so says nothing of the operation.
_OUTAGES = {
    Code.MODEL_ROUTE_UNAVAILABLE,
    Code.PROVIDER_UNAVAILABLE,
    Code.PROVIDER_REJECTED,
    Code.RATE_LIMITED,
    Code.BUDGET_UNMEASURABLE,
    Code.RUNTIME_UNAVAILABLE,
}
# A start that is refused so would be refused for every case.
_CLOSED = {
    Code.OPERATION_NOT_FOUND,
    Code.FORBIDDEN,
    Code.OPERATION_DISABLED,
    Code.LICENSE_NOT_ALLOWED,
}


@dataclass
class Ending:
    """Filled in as the run goes, so that an interrupted one is still known by its id."""

    status: Status = "unfinished"
    run_id: str | None = None
    info: RunInfo | None = None
    answer: Answer | None = None
    error: BackstayError | None = None


class Runner:
    def __init__(self, client: AsyncClient, timeout: float, wait_for_people: bool) -> None:
        self._client = client
        self._timeout = timeout
        self._wait_for_people = wait_for_people
        self._closed: dict[str, BackstayError] = {}

    async def run(self, operation: str, given: Any, ending: Ending | None = None) -> Ending:
        ending = ending or Ending()
        try:
            run = await self._start(operation, given, ending)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._timeout):
                    ending.status = "timed-out"
                    await self._follow(run, ending)
            if ending.status == "completed":
                ending.answer = Answer(await run.result(), await run.citations(), run.run_id)
            elif ending.error and await self._cause(run.run_id, ending.error.code) in _OUTAGES:
                ending.status = "unavailable"
        except BackstayError as error:
            ending.status, ending.error = "unavailable", error
        finally:
            if ending.run_id:
                # A run that has ended stays as it is. One out of reach has its own deadline.
                with suppress(BackstayError):
                    run = self._client.run(ending.run_id)
                    ending.info = await (run.info() if ending.answer else _cancel(run))
        return ending

    async def _start(self, operation: str, given: Any, ending: Ending) -> AsyncRun:
        give_up_at = time.monotonic() + self._timeout
        while operation not in self._closed:
            starting = asyncio.create_task(self._client.start(operation, given))
            try:
                return await asyncio.shield(starting)
            except BackstayError as refusal:
                pause = refusal.retry_after or 1
                if refusal.code in _CLOSED:
                    self._closed[operation] = refusal
                if refusal.code != Code.RATE_LIMITED or time.monotonic() + pause > give_up_at:
                    raise
            finally:
                with suppress(BackstayError):  # Also when interrupted, or nobody could cancel it.
                    ending.run_id = (await starting).run_id
            await asyncio.sleep(pause)
        raise BackstayError(self._closed[operation].code, self._closed[operation].message)

    async def _cause(self, run_id: str, code: str) -> str:
        """The code of the failure, or of the descendant's that led to it."""
        while code == Code.CHILD_FAILED:
            failed = [
                (step.ended_at, step.child_run_id, step.error_code)
                async for step in self._client.get_trajectory(run_id)
                if step.child_run_id and step.error_code and step.error_code != Code.RUN_CANCELLED
            ]
            if not failed:
                break
            _, run_id, code = max(failed)
        return code

    async def _follow(self, root: AsyncRun, ending: Ending) -> None:
        """A child's wait for a person shows only in the child's own events."""
        over = asyncio.Event()
        watchers: list[asyncio.Task[None]] = []

        def end(status: Status, error: BackstayError | None = None) -> None:
            if not over.is_set():
                ending.status, ending.error = status, error
                over.set()

        def note(run: AsyncRun, event: Event) -> None:
            match event:
                case ApprovalRequired() | QuestionAsked() | ToolOutcomeUnknown():
                    if not self._wait_for_people:
                        end("needs-person")
                case ChildStarted():
                    watchers.append(group.create_task(watch(self._client.run(event.child_run_id))))
                case RunFailed(error=error) if run is root:
                    end("failed", BackstayError(error.code, error.message))
                case RunCancelled() if run is root:
                    end("unavailable", BackstayError(Code.RUN_CANCELLED, "Someone cancelled it."))
                case RunCompleted() if run is root:
                    end("completed")

        async def watch(run: AsyncRun) -> None:
            try:
                async with aclosing(run.events()) as events:
                    async for event in events:
                        note(run, event)
            except BackstayError as error:
                end("unavailable", error)

        async with asyncio.TaskGroup() as group:
            watchers.append(group.create_task(watch(root)))
            await over.wait()
            for watcher in watchers:
                watcher.cancel()


async def _cancel(run: AsyncRun) -> RunInfo:
    """An interruption that comes meanwhile waits for it."""
    cancelling = asyncio.create_task(run.cancel("The evaluation has stopped waiting for it."))
    try:
        return await asyncio.shield(cancelling)
    finally:
        await asyncio.wait([cancelling])
