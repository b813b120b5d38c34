"""The `schedules` of `backstay.yaml`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from zoneinfo import available_timezones

import msgspec

from backstay.errors import BackstayError
from backstay.shared.inputs import first_event
from backstay.shared.project import fields
from backstay.shared.project.config import Config
from backstay.shared.project.problems import Place, suggest
from backstay.shared.release import LABEL, Operation, Schedule


def read_schedules(
    config: Config, operations: Mapping[str, Operation], check_operation: fields.Check[str]
) -> dict[str, Schedule]:
    checks: dict[str, fields.Check[Any]] = {
        "cron": _cron,
        "timezone": _timezone,
        "operation": check_operation,
        "actor": fields.matching(LABEL, "Write the id of an actor."),
        "tenant": fields.matching(LABEL, "Write the id of the actor's tenant."),
        "input": fields.anything,
        "overlap": fields.one_of("skip", "allow"),
        "catch_up_seconds": fields.seconds,
    }
    required = ("cron", "operation", "actor", "input")
    schedules = {}
    for name, given, place in config.schedules:
        given = config.variables.substitute(given, place)
        found = fields.read_fields(given, place, checks, required)
        if found.keys() >= set(required) and (operation := operations.get(found["operation"])):
            schedules[name] = Schedule(name=name, **found)
            try:
                first_event(operation, found["input"], msgspec.json.encode(found["input"]))
            except BackstayError as mistake:
                place.at("input").report(f"{mistake.message} Write one that the operation takes.")
    return schedules


def _cron(value: Any, place: Place) -> str | None:
    from cronsim import CronSim, CronSimError

    if (expression := fields.text(value, place)) is None:
        return None
    try:
        next(CronSim(expression, datetime.now(UTC)))
    except (CronSimError, StopIteration) as mistake:
        place.report(
            f"`cron` is not a cron expression: {str(mistake).lower() or 'it never comes due'}. "
            'Write minute, hour, day, month and weekday, as in "30 2 * * MON-FRI".'
        )
        return None
    return " ".join(expression.split())


def _timezone(value: Any, place: Place) -> str | None:
    zone, known = fields.text(value, place), available_timezones() - {"localtime"}
    if zone is None or zone in known:
        return zone
    mend = suggest(zone, known, "Write an IANA name, such as Europe/Berlin.")
    place.report(f"There is no time zone `{zone}`. {mend}")
    return None
