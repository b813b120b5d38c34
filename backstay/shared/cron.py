"""The instants of a schedule, in UTC. The library is loaded only for a project that has one."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from backstay.shared.release import Schedule


def instant_after(schedule: Schedule, moment: datetime) -> datetime | None:
    return _first(schedule, moment, reverse=False)


def instant_until(schedule: Schedule, moment: datetime) -> datetime | None:
    """The latest that is not after the moment."""
    latest = _first(schedule, moment, reverse=True)
    # Looking back passes over the moment itself, and over the first of two equal hours.
    while latest and (later := instant_after(schedule, latest)) and later <= moment:
        latest = later
    return latest


def _first(schedule: Schedule, start: datetime, *, reverse: bool) -> datetime | None:
    from cronsim import CronSim

    zone = ZoneInfo(schedule.timezone)
    # It counts a fixed time of day on the wall clock, which is out of order around a change.
    instants = (
        each.astimezone(UTC) for each in CronSim(schedule.cron, start.astimezone(zone), reverse)
    )
    return next((each for each in instants if (each < start if reverse else each > start)), None)
