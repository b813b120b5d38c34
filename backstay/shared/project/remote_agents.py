"""The `remote_agents` of `backstay.yaml`. Each becomes the operation `remote.<name>`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from backstay.shared.project import egress, fields
from backstay.shared.project.config import Config
from backstay.shared.project.deployments import key_variable, read_key, url_like
from backstay.shared.project.problems import Place
from backstay.shared.release import REMOTE_ENGINE, Deployment, Operation
from backstay.shared.routing import why_unfit

_OF_OPERATION: dict[str, fields.Check[Any]] = {
    "description": fields.text,
    "permission": fields.word,
    **fields.ACCESS,
    "timeout_seconds": fields.seconds,
    "classification": fields.one_of("public", "internal", "sensitive"),
    "data_policy": egress.data_policy,
}


def remote_key(name: str) -> str:
    return f"remote.{name}"


def read_remote_agent(
    name: str, value: Any, place: Place, config: Config, directory: Path, *, require_keys: bool
) -> tuple[Operation, Deployment] | None:
    given = {
        field: item if field == "api_key" else config.variables.substitute(item, here)
        for field, item, here in fields.entries(value, place)
    }
    checks = {
        "url": url_like("https://example.com/a2a"),
        "api_key": key_variable,
        "ca_file": fields.text,
        "relay": fields.flag,
    }
    found = fields.read_fields(given, place, checks | _OF_OPERATION, required=("url",))
    if "url" not in found:
        return None
    key = remote_key(name)
    declared: dict[str, Any] = {"permission": key}
    declared |= {field: found.pop(field) for field in _OF_OPERATION if field in found}
    operation = Operation(key=key, instructions="", route="", engine=REMOTE_ENGINE, **declared)
    read_key(found, place, config.variables, require_keys=require_keys)
    found["ca_certificates"] = egress.take_authority(found, directory, place)
    allowed = config.allowed_hosts
    server = Deployment(
        name=key, endpoint=found.pop("url"), model="", allowed_hosts=allowed or (), **found
    )
    if allowed is not None:
        egress.check_endpoint(server, place.at("url"))
    return operation, server


def check_remote_use(operation: Operation, servers: Mapping[str, Deployment], place: Place) -> None:
    if operation.classification != "sensitive":
        return
    for key in (operation.key, *operation.delegates):
        if key in servers and (why := why_unfit(servers[key], set(), sensitive=True)):
            place.report(f"`{operation.key}` cannot use `{key}`, which {why}. Use a private one.")
