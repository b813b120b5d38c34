"""Schedules under Temporal: a workflow for each, whose timers call the usual firing.

Temporal's own schedules would read cron expressions and changes of the clocks by other rules.
"""

import asyncio
import time

from temporalio import activity, workflow

from agent_server.background.schedules import Schedules, Ticker
from agent_server.workflows.temporal.link import Link
from agent_server.workflows.temporal.messages import Time, only_codes
from agent_server.workflows.temporal.workflow import BRIEF, is_long, sleep_until
from backstay.shared.directory import Directory

_LOOK_SECONDS = 1
# How soon a workflow that was terminated or lost is started again.
_REMIND_SECONDS = 60


@workflow.defn(name="backstay.schedule")
class ScheduleWorkflow:
    def __init__(self) -> None:
        self._reminded = False

    @workflow.signal
    def remind(self) -> None:
        self._reminded = True

    @workflow.run
    async def run(self, name: str) -> str:
        while True:
            if is_long():
                workflow.continue_as_new(name)
            self._reminded = False
            next_one: Time = await workflow.execute_activity(
                "fire", name, result_type=Time, **BRIEF
            )
            if next_one.ending and not self._reminded:
                return next_one.ending
            await sleep_until(lambda: self._reminded, next_one.due_seconds or 0)


class ScheduleTimers:
    def __init__(
        self, link: Link, schedules: Schedules, directory: Directory, stand_in: Ticker | None
    ) -> None:
        self._link = link
        self._schedules = schedules
        self._directory = directory
        self._stand_in = stand_in
        self._release_digest = ""
        self._remind_at = 0.0

    @activity.defn(name="fire")
    async def fire(self, name: str) -> Time:
        with only_codes():
            schedule = (await self._directory.refresh()).release.schedules.get(name)
            if schedule is None:
                return Time(ending="removed")
            following = await self._schedules.advance([schedule])
        return Time(due_seconds=following[name] - asyncio.get_running_loop().time())

    async def keep_going(self) -> None:
        """An instant fires once whoever asks, so the replica's clock can stand in for Temporal."""
        if await self._remind() or self._stand_in is None:
            await asyncio.sleep(_LOOK_SECONDS)
        else:
            await self._stand_in.tick()

    async def _remind(self) -> bool:
        if not await self._link.is_up():
            self._remind_at = 0
            return False
        guard = await self._directory.judge(lambda guard: guard)
        if guard.release_digest != self._release_digest or time.monotonic() >= self._remind_at:
            for name in guard.release.schedules:
                own = f"backstay-schedule-{self._link.shared_queue}-{name}"
                if not await self._link.signal("backstay.schedule", own, name, "remind"):
                    return False
            self._release_digest = guard.release_digest
            self._remind_at = time.monotonic() + _REMIND_SECONDS
        return True
