"""A command starts only with the store's leave, then runs to its receipt whoever stops waiting."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import changes_pb2
from backstay.internal.store.v1.changes_pb2 import (
    Change,
    FinishCommand,
    LoseCommand,
    Outcome,
    StartCommand,
)
from backstay.internal.store.v1.log_pb2 import CommandCall, ToolResult
from backstay.internal.tools.v1.tools_pb2 import Grant
from backstay.shared.ids import new_id
from backstay.shared.logs import log
from backstay.shared.store.commits import CommitStream
from backstay.shared.tasks import backoff, spawn


class Commands:
    def __init__(self, commits: CommitStream, worker_id: str) -> None:
        self._commits = commits
        self._worker_id = worker_id
        self._running: set[asyncio.Task[Outcome]] = set()

    async def run(
        self,
        grant: Grant,
        tool_call_id: str,
        call: CommandCall,
        directory_revision: int,
        execute: Callable[[], Awaitable[ToolResult]],
    ) -> ToolResult | None:
        """None while it waits for a person."""
        start = StartCommand(
            tool_call_id=tool_call_id,
            lease_epoch=grant.lease_epoch,
            worker_id=self._worker_id,
            call=call,
            start_id=new_id(),
        )
        change = Change(
            session_id=grant.session_id,
            run_id=grant.run_id,
            directory_revision=directory_revision,
            start_command=start,
        )
        pauses = backoff(0.05, 0.5)
        while True:
            task = spawn(self._start(change, execute))
            self._running.add(task)
            task.add_done_callback(self._forget)
            await asyncio.wait([task])  # A cancel ends this wait, and not the task.
            outcome = task.result()
            if outcome.HasField("receipt"):
                return outcome.receipt
            if outcome.verdict == changes_pb2.COMMAND_VERDICT_WAITING:
                return None
            await asyncio.sleep(next(pauses))

    async def let_finish(self) -> None:
        if self._running:
            log.info("waiting for commands", extra={"commands": len(self._running)})
            await asyncio.wait(self._running)

    def _forget(self, task: asyncio.Task[Outcome]) -> None:
        """A refusal matters only to the caller, who has often gone: its run was cancelled."""
        self._running.discard(task)
        with suppress(BackstayError, asyncio.CancelledError):
            task.result()

    async def _start(self, change: Change, execute: Callable[[], Awaitable[ToolResult]]) -> Outcome:
        outcome = await self._commits.commit(change, patient=True)
        if outcome.verdict != changes_pb2.COMMAND_VERDICT_START:
            return outcome
        start, receipt = change.start_command, await execute()
        ending = Change(session_id=change.session_id, run_id=change.run_id)
        if receipt.error_code == Code.TOOL_OUTCOME_UNKNOWN:  # It was sent on, and got no answer.
            lose = LoseCommand(
                tool_call_id=start.tool_call_id, start_id=start.start_id, why_unknown=receipt.text
            )
            ending.lose_command.CopyFrom(lose)
            await self._commits.commit(ending, patient=True)
            return Outcome(verdict=changes_pb2.COMMAND_VERDICT_WAITING)
        finish = FinishCommand(tool_call_id=start.tool_call_id, receipt=receipt)
        ending.finish_command.CopyFrom(finish)
        await self._commits.commit(ending, patient=True)
        return Outcome(receipt=receipt)
