"""Checks on an operation that names an engine."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from msgspec.structs import replace

from backstay.sdk import Approval
from backstay.shared.engines import DIRECT, ENGINES
from backstay.shared.project import fields
from backstay.shared.project.config import Config
from backstay.shared.project.problems import Place
from backstay.shared.release import ApprovalRule, Operation
from backstay.shared.routing import why_unfit

_NAMES = (DIRECT, *ENGINES)


def engine_fields(check_role: fields.Check[str]) -> dict[str, fields.Check[Any]]:
    def approval(value: Any, place: Place) -> ApprovalRule | None:
        checks: dict[str, fields.Check[Any]] = {
            "roles": fields.list_of(check_role),
            "timeout_seconds": fields.seconds,
            "allow_self": fields.flag,
        }
        if isinstance(value, Approval):
            value = {name: each for name, each in asdict(value).items() if each is not None}
        found = fields.read_fields(value, place, checks, ["roles"])
        return ApprovalRule(**asdict(Approval(**found))) if "roles" in found else None

    return {
        "engine": fields.reference("engine", _NAMES, f"The engines are {', '.join(_NAMES)}."),
        "native_tools": fields.one_of("ask", "allow", "deny"),
        "native_approval": approval,
    }


def needs_route(given: Mapping[str, Any]) -> bool:
    return given.get("engine") in (None, DIRECT)


def with_route(operation: Operation, config: Config, place: Place) -> Operation:
    """An engine that is given none takes the first that can serve it."""
    engine = ENGINES.get(operation.engine)
    if operation.route or not (engine and engine.wire):
        return operation
    sensitive = operation.classification == "sensitive" and engine.is_governed
    for route, names in config.routes.items():
        for deployment in map(config.deployments.get, names):
            # One that is missing has a mistake of its own.
            if not (deployment and why_unfit(deployment, engine.needs, sensitive=sensitive)):
                return replace(operation, route=route)
    kind = "a private deployment" if sensitive else "a deployment"
    place.at("engine").report(
        f"No route can serve the engine {engine.name}. "
        f"Add one with {kind} whose `capabilities` list {min(engine.needs)}."
    )
    return operation


def check_engine(operation: Operation, given: Mapping[str, Any], place: Place) -> None:
    if (engine := ENGINES.get(operation.engine)) is None:
        if given.get("engine") in (None, DIRECT) and given.get("workflow") is None:
            for field in ("native_tools", "native_approval"):
                if given.get(field) not in (None, "ask"):
                    place.at(field).report(f"`{field}` needs an `engine`. Name one, or remove it.")
        return
    unfit = {
        "max_images": operation.max_images,
        "history": operation.history == "summarize",
        "subagents": operation.subagents and "supervise" not in engine.capabilities,
        "team": operation.team and "supervise" not in engine.capabilities,
    }
    for field in filter(unfit.get, unfit):
        place.at(field).report(f"`{field}` does not apply to the engine {engine.name}. Remove it.")
