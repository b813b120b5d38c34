"""Checks on a lead's `team`. Those that any delegation gets are in `delegation`."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from backstay.shared.engines import DIRECT, ENGINES
from backstay.shared.limits import MAX_TEAM_WORKERS
from backstay.shared.project import egress, fields
from backstay.shared.project.config import Config
from backstay.shared.project.problems import Place
from backstay.shared.release import AGENT, ALL_MEMBERS, LEAD, Operation

_worker_name = fields.matching(
    rf"(?!(?:{LEAD}|{ALL_MEMBERS})\Z)[A-Za-z][A-Za-z0-9_-]{{0,63}}",
    "A worker's name has up to 64 ASCII letters, digits, - and _, starts with a letter, "
    f"and is not `{LEAD}` or `{ALL_MEMBERS}`.",
)


def team_of(check_operation: fields.Check[str]) -> fields.Check[dict[str, str]]:
    def check(value: Any, place: Place) -> dict[str, str] | None:
        if (given := fields.mapping(value, place)) is None:
            return None
        if not 0 < len(given) <= MAX_TEAM_WORKERS:
            place.report(f"A team has 1 to {MAX_TEAM_WORKERS} workers. Write `name: module.key`.")
        team = {}
        for name, item, at in fields.entries(given, place):
            is_named = _worker_name(name, at.called(f"The name `{name}`"))
            if (key := check_operation(item, at)) and is_named:
                team[name] = key
        return team

    return check


def check_workers(
    lead: Operation, operations: Mapping[str, Operation], config: Config, declared: Place
) -> None:
    for name, key in lead.team.items():
        place, worker = declared.at("team").at(name), operations.get(key)
        if worker is None or worker.client:  # That has been reported.
            continue
        if worker.runtime != AGENT or worker.engine not in (DIRECT, *ENGINES):
            place.report(f"`{key}` has no model that could call tools. List it in `subagents`.")
        elif worker.team:
            place.report(f"`{key}` leads a team, so it cannot work in one. List it in `subagents`.")
        elif worker.input is not None:
            place.report(f"A task is a message, which `{key}` does not take. Remove its `input`.")
        elif worker.engine == DIRECT and not (worker.tools or worker.subagents):
            as_worker = replace(worker, is_worker=True)
            egress.check_served(as_worker, config.routes, config.deployments, place)
