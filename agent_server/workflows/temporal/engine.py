"""The engine of workflows when Temporal drives them, and the activities that Temporal calls."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from temporalio import activity

from agent_server.background.schedules import Schedules, Ticker
from agent_server.workflows.engine import WorkflowEngine
from agent_server.workflows.temporal.holder import REST_SECONDS, Holder
from agent_server.workflows.temporal.link import Link
from agent_server.workflows.temporal.messages import (
    Answer,
    Dropped,
    Park,
    Perform,
    Tick,
    Time,
    only_codes,
)
from agent_server.workflows.temporal.schedules import ScheduleTimers, ScheduleWorkflow
from agent_server.workflows.temporal.workflow import HEARTBEAT_SECONDS, RunWorkflow
from backstay.agent.v1.runs_pb2 import RunStatus
from backstay.enum_words import enum_words
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Change, Expire
from backstay.shared.directory import Directory
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.store.commits import CommitStream
from backstay.shared.tasks import repeating, spawn
from backstay.shared.temporal import Temporal


class TemporalEngine:
    def __init__(
        self, temporal: Temporal, workflows: WorkflowEngine, commits: CommitStream
    ) -> None:
        self._link = Link(temporal)
        self._workflows = workflows
        self._commits = commits
        self._holders: dict[tuple[str, int], Holder] = {}

    @asynccontextmanager
    async def running(
        self, schedules: Schedules, directory: Directory, stand_in: Ticker | None
    ) -> AsyncIterator["TemporalEngine"]:
        timers = ScheduleTimers(self._link, schedules, directory, stand_in)
        shared, own = (self._tick, timers.fire), (self._perform, self._park)
        async with (
            self._link.serving([RunWorkflow, ScheduleWorkflow], shared, own),
            repeating(timers.keep_going),
        ):
            yield self

    async def execute(self, run: ActiveRun) -> None:
        if await self._link.is_up():
            await self._workflows.execute(run, partial(Holder, self._link, self._holders))
        else:
            await run.rest(REST_SECONDS)

    @activity.defn(name="perform")
    async def _perform(self, perform: Perform) -> Answer:
        holder = self._holders.get((perform.run_id, perform.epoch))
        if holder is None:
            return Answer(Dropped())
        # The work is the holder's, so it goes on if this attempt is given up.
        outcome = spawn(holder.perform(perform.request))
        while not (await asyncio.wait([outcome], timeout=HEARTBEAT_SECONDS))[0]:
            activity.heartbeat()
        return Answer(outcome.result())

    @activity.defn(name="park")
    async def _park(self, park: Park) -> None:
        if holder := self._holders.get((park.run_id, park.epoch)):
            holder.park(park.heard)

    @activity.defn(name="tick")
    async def _tick(self, tick: Tick) -> Time:
        expire = Expire(keeps_time=True)
        with only_codes():
            try:
                outcome = await self._commits.commit(
                    Change(session_id=tick.session_id, run_id=tick.run_id, expire=expire)
                )
            except BackstayError as error:
                if error.code == Code.NOT_FOUND:
                    return Time(ending="deleted")
                raise
        if outcome.run.HasField("ended_at"):
            return Time(enum_words(RunStatus.DESCRIPTOR)[outcome.run.status])
        return Time(due_seconds=outcome.due_seconds or None)
