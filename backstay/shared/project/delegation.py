"""Checks on budgets, and on which operations may delegate to which."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from backstay.shared.budgets import Budget
from backstay.shared.limits import MAX_BUDGET_COST, MAX_BUDGET_COUNT
from backstay.shared.money import UNITS
from backstay.shared.project import egress, fields
from backstay.shared.project.config import Config
from backstay.shared.project.prices import units_in
from backstay.shared.project.problems import Place
from backstay.shared.release import AGENT, Operation
from backstay.shared.workflows.graph import Job, Model


def read_budget(value: Any, place: Place) -> Budget | None:
    if (given := fields.mapping(value, place)) is None:
        return None
    count = fields.count_up_to(MAX_BUDGET_COUNT)
    checks: dict[str, fields.Check[Any]] = dict.fromkeys(Budget.__struct_fields__, count)
    found = fields.read_fields(given, place, checks | {"seconds": fields.seconds, "cost": _cost})
    return Budget(**found)


def _cost(value: Any, place: Place) -> float | None:
    if (units := units_in(value)) and units <= MAX_BUDGET_COST * UNITS:
        return units / UNITS
    place.report(
        f"{place.label} is not an amount of money. Write a number above 0 and up to "
        f"{MAX_BUDGET_COST}, with up to 6 decimals."
    )
    return None


def check_delegates(
    parent: Operation, operations: Mapping[str, Operation], config: Config, declared: Place
) -> None:
    for key in dict.fromkeys(parent.delegates):
        field = "team" if key in parent.team.values() else "subagents"
        place = declared.at("workflow" if parent.workflow else field)
        if (child := operations.get(key)) is None:  # It has a mistake of its own.
            continue
        if child.client:
            place.report(f"`{key}` is a client operation, which only a page runs. Name another.")
        if key in parent.subagents and key in parent.tools:
            place.report(f"`{key}` is both a tool and a subagent here. Rename one of them.")
        if key in parent.subagents and child.input and child.input.get("type") != "object":
            place.report(f"A model cannot call `{key}`. Make its `input` a schema of type object.")
        if child.classification == "sensitive" != parent.classification and _hears(parent, key):
            place.report(
                f"`{key}` is sensitive, and its output would leave through `{parent.key}`. "
                "Make that sensitive too."
            )
        elif (
            parent.classification == "sensitive" != child.classification and child.runtime == AGENT
        ):
            for each in _conversations(replace(child, classification="sensitive")):
                egress.check_served(each, config.routes, config.deployments, place)


def _hears(parent: Operation, key: str) -> bool:
    """Whether it gets that one's output. A job's comes only to a node that waits for it."""
    nodes = parent.workflow.all_nodes() if parent.workflow else ()
    unheard = sum(isinstance(n, Job) and n.operation == key and not n.wait for n in nodes)
    return parent.delegates.count(key) > unheard


def _conversations(operation: Operation) -> list[Operation]:
    if not operation.workflow:
        return [operation]
    nodes = (node for node in operation.workflow.all_nodes() if isinstance(node, Model))
    return [replace(operation, route=node.route, tools=node.tools) for node in nodes]
