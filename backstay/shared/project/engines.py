"""Checks on an operation that names an engine."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from backstay.sdk import Approval
from backstay.shared.engines import DIRECT, ENGINES
from backstay.shared.project import fields
from backstay.shared.project.problems import Place
from backstay.shared.release import ApprovalRule, Operation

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
    engine = ENGINES.get(str(given.get("engine")))
    return engine is None or engine.wire is not None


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
