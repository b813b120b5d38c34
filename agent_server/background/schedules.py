"""Fires schedules. Every replica may try, and the store lets each instant through once."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

from backstay.admin.v1.background_pb2 import FIRING_OUTCOME_PENDING, Firing
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import schedules_pb2 as messages
from backstay.internal.store.v1.schedules_pb2_grpc import ScheduleStoreServiceStub
from backstay.shared import metrics
from backstay.shared.admissions import own_admission
from backstay.shared.cron import instant_after, instant_until
from backstay.shared.directory import Directory
from backstay.shared.guard import Guard
from backstay.shared.ids import not_found
from backstay.shared.release import Schedule
from backstay.shared.rpc.channel import Peer
from backstay.statuses import to_message

_LONGEST_PAUSE_SECONDS = 2
# How long the loop's clock stands in for the database's. It stops while a machine sleeps.
_TRUSTED_SECONDS = 60


class Schedules:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._store = store
        self._stub = ScheduleStoreServiceStub(store.channel)
        self._directory = directory

    async def fire(self, name: str, due_at: datetime) -> Firing:
        """Settles one instant of a schedule of the current release, however often it is called.

        A refusal is an outcome. It raises only NOT_FOUND, and RUNTIME_UNAVAILABLE.
        """
        guard = await self._directory.refresh()  # A refusal is final, so it is judged afresh.
        return await self._directory.judge_and_commit(
            partial(_judged, name, due_at), self._send, at_least=guard.revision
        )

    async def track(self, schedules: list[Schedule]) -> messages.TrackSchedulesResponse:
        timings = {each.name: f"{each.cron} {each.timezone}" for each in schedules}
        request = messages.TrackSchedulesRequest(timings=timings)
        return await self._store.call(self._stub.TrackSchedules, request, repeatable=True)

    async def advance(self, schedules: list[Schedule]) -> dict[str, float]:
        """Fires each one's latest instant if it is owed. Gives their next, on the loop's clock."""
        tracked = await self.track(schedules)
        now, read_at = tracked.now.ToDatetime(UTC), asyncio.get_running_loop().time()
        following = {}
        for schedule in schedules:
            await self._catch_up(schedule, tracked.schedules[schedule.name], now)
            instant = instant_after(schedule, now) or now + timedelta(days=1)
            following[schedule.name] = read_at + (instant - now).total_seconds()
        return following

    async def _catch_up(
        self, schedule: Schedule, state: messages.ScheduleState, now: datetime
    ) -> None:
        latest, last = instant_until(schedule, now), state.last_firing
        if latest is None or latest <= state.since.ToDatetime(UTC):
            return
        if latest > last.due_at.ToDatetime(UTC) or last.outcome == FIRING_OUTCOME_PENDING:
            try:
                firing = await self.fire(schedule.name, latest)
            except BackstayError as error:
                if error.code != Code.NOT_FOUND:  # Else it has just been removed.
                    raise
            else:
                metrics.SCHEDULE_REFUSED.labels(schedule.name).set(bool(firing.error_code))

    async def _send(self, request: messages.FireScheduleRequest) -> Firing:
        return (await self._store.call(self._stub.FireSchedule, request, repeatable=True)).firing


class Ticker:
    """Calls `fire` for each schedule's latest instant."""

    def __init__(self, schedules: Schedules, directory: Directory) -> None:
        self._schedules = schedules
        self._directory = directory
        self._release_digest = ""
        self._wake_at: dict[str, float] = {}  # On the loop's clock.

    async def tick(self) -> None:
        guard, clock = await self._directory.judge(lambda guard: guard), asyncio.get_running_loop()
        declared = guard.release.schedules
        if guard.release_digest != self._release_digest:
            self._release_digest, self._wake_at = guard.release_digest, dict.fromkeys(declared, 0)
        if due := [declared[name] for name, at in self._wake_at.items() if at <= clock.time()]:
            latest_look = clock.time() + _TRUSTED_SECONDS
            for name, following in (await self._schedules.advance(due)).items():
                self._wake_at[name] = min(following, latest_look)
        pauses = (at - clock.time() for at in self._wake_at.values())
        await asyncio.sleep(min((*pauses, _LONGEST_PAUSE_SECONDS)))


def _judged(name: str, due_at: datetime, guard: Guard) -> messages.FireScheduleRequest:
    schedule = guard.release.schedules.get(name)
    if schedule is None:
        raise not_found("schedule")
    request = messages.FireScheduleRequest(
        name=name,
        due_at=due_at,  # type: ignore[arg-type]
        may_overlap=schedule.overlap == "allow",
        catch_up_seconds=schedule.catch_up_seconds,
        tenant=schedule.tenant,
    )
    try:
        if guard.actor(schedule.actor).tenant != schedule.tenant:
            raise not_found(f"actor in the tenant {schedule.tenant}")
        operation = guard.operation(schedule.actor, schedule.operation)
        admission = own_admission(
            guard, operation, schedule.input, tenant=schedule.tenant, actor_id=schedule.actor
        )
        request.admission.CopyFrom(admission)
    except BackstayError as refusal:
        request.refusal.CopyFrom(to_message(refusal))
    return request
