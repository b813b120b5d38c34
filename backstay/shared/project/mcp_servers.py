"""The `mcp_servers` of `backstay.yaml`, and the tools that their pins make. It asks no server."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from backstay.sdk import Approval
from backstay.shared.mcp_client.servers import PINS_FILE, Confinement, McpServer, McpTool, Pins
from backstay.shared.project import egress, fields
from backstay.shared.project.config import Config, read_config
from backstay.shared.project.deployments import url_like
from backstay.shared.project.modules import module_name
from backstay.shared.project.problems import Place, Problems, first_line, suggest
from backstay.shared.project.schemas import read_schema
from backstay.shared.project.tools import Toolbox
from backstay.shared.project.variables import REFERENCE
from backstay.shared.release import ADMIN_ROLE, ApprovalRule, Tool
from backstay.shared.secret_names import SECRET_VARIABLES

_TIMEOUT_SECONDS = 60
_USUAL_APPROVAL = ApprovalRule(
    roles=(ADMIN_ROLE,), timeout_seconds=Approval([ADMIN_ROLE]).timeout_seconds
)
_WITH_SECRETS = ("headers", "env")
_OF_HTTP = ("transport", "headers", "ca_file")
_OF_STDIO = ("env", "sandbox")
_PIN = "Run `backstay mcp pin`."


@dataclass(frozen=True)
class McpTools:
    servers: dict[McpServer, Pins] = field(default_factory=dict)
    tools: dict[str, McpTool] = field(default_factory=dict)  # By key.


@dataclass(frozen=True)
class _Declared:
    server: McpServer
    place: Place
    terms: dict[str, Any]  # For each of its tools, unless that has its own.
    tools: dict[str, Any]


def _read_servers(
    config: Config, directory: Path, toolbox: Toolbox, *, require_keys: bool
) -> Iterator[_Declared]:
    """Those without a mistake."""
    environ = {k: v for k, v in config.variables.environ.items() if k not in SECRET_VARIABLES}
    for name, value, place in config.mcp_servers:
        module_name(name, place.beside().called(f"The name `{name}`"))
        given, unset = fields.mapping(value, place) or {}, set()
        if not require_keys:  # Only this server need fail for the lack of one.
            named = REFERENCE.finditer(repr([given.get(each) for each in _WITH_SECRETS]))
            unset = {each["name"] for each in named if each["default"] is None} - environ.keys()
        variables = replace(config.variables, environ=environ | dict.fromkeys(unset, "unset"))
        checks: dict[str, fields.Check[Any]] = {
            "url": url_like("https://example.com/path"),
            "transport": fields.one_of("streamable-http", "sse"),
            "headers": _pairs("[A-Za-z0-9_-]+", "[!-~]([ -~]*[!-~])?", "printable ASCII"),
            "ca_file": fields.text,
            "relay": fields.flag,
            "command": _command,
            "env": _pairs("[A-Za-z_][A-Za-z0-9_]*", "[^\0]*", "text without a NUL"),
            "sandbox": _sandbox(directory),
            "tools": fields.mapping,
            **_terms(toolbox),
        }
        found = fields.read_fields(variables.substitute(given, place), place, checks)
        if not _has_one_way(given, place) or not found.keys() & {"url", "command"}:
            continue
        sandbox = found.pop("sandbox", Confinement()) or None
        # Nothing tells where a program with a network sends what it is given.
        may_relay = "command" in found and (sandbox is None or sandbox.network)
        server = McpServer(
            name=name,
            endpoint=found.pop("url", ""),
            transport=found.pop("transport", "streamable-http"),
            headers=found.pop("headers", ()),
            allowed_hosts=config.allowed_hosts or (),
            ca_certificates=egress.take_authority(found, directory, place),
            relay=found.pop("relay", may_relay),
            command=found.pop("command", ()),
            env=found.pop("env", ()),
            directory=str(directory.absolute()),
            sandbox=sandbox,
            unset=tuple(sorted(unset)),
        )
        if config.allowed_hosts is not None:
            egress.check_endpoint(server, place.at("url"))
        yield _Declared(server, place, tools=found.pop("tools", {}), terms=found)


def _read_pins(directory: Path, problems: Problems) -> dict[str, Pins] | None:
    file = directory / PINS_FILE
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict[str, Pins])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, msgspec.DecodeError) as error:
        problems.place(file).report(
            f"The file cannot be read: {first_line(error)} Restore it, or remove it and pin again."
        )
        return None


def servers_and_pins(
    directory: Path, environ: Mapping[str, str]
) -> tuple[dict[str, McpServer], dict[str, Pins]]:
    """Of a project whose modules may list tools that are not pinned yet. Raises `ProjectError`."""
    problems = Problems(directory)
    config = read_config(directory, environ, problems, require_keys=False)
    declared = _read_servers(config, directory, Toolbox(config.check_role), require_keys=False)
    servers = {each.server.name: each.server for each in declared}
    pins = _read_pins(directory, problems) or {}
    problems.raise_any()
    return servers, {name: pins[name] for name in servers if name in pins}


def add_mcp_tools(
    config: Config, directory: Path, toolbox: Toolbox, problems: Problems, *, require_keys: bool
) -> tuple[McpTools, bool]:
    """Also says whether those are all: a server that could not be read may have more."""
    found = McpTools()
    if not config.mcp_servers:
        return found, True
    if (all_pins := _read_pins(directory, problems)) is None:
        return found, False
    for declared in _read_servers(config, directory, toolbox, require_keys=require_keys):
        name = declared.server.name
        if name not in all_pins:
            declared.place.report(f"The tools of `{name}` are not in {PINS_FILE}. {_PIN}")
            continue
        found.servers[declared.server] = all_pins[name]
        found.tools.update(_add_tools(declared, all_pins[name], toolbox))
    return found, len(found.servers) == len(config.mcp_servers)


def _add_tools(declared: _Declared, pins: Pins, toolbox: Toolbox) -> Iterator[tuple[str, McpTool]]:
    server, section = declared.server, declared.place.at("tools")
    for name in declared.tools.keys() - pins.keys():
        section.at(name).report(f"No tool `{name}` is pinned. {suggest(name, pins, _PIN)}")
    checks: dict[str, fields.Check[Any]] = {
        "name": fields.plain_name,
        "description": fields.text,
        "kind": fields.one_of("query", "command"),
        "idempotent": fields.flag,
        **_terms(toolbox),
    }
    for name, pin in pins.items():
        if (given := declared.tools.get(name)) is False:
            continue
        place = section.at(name)
        own = fields.read_fields(given, place, checks)
        terms: dict[str, Any] = {"approval": _USUAL_APPROVAL, "kind": "command"}
        terms |= declared.terms | own
        key = f"{server.name}.{terms.pop('name', None) or re.sub('[^A-Za-z0-9_-]', '_', name)}"
        seconds = terms.pop("timeout_seconds", _TIMEOUT_SECONDS)
        if terms["kind"] == "query":
            for unfit in own.keys() & {"idempotent", "approval"}:
                place.at(unfit).report(f"`{unfit}` does not apply to a query. Remove it.")
            terms |= {"idempotent": True, "approval": None, "timeout_seconds": seconds}
        terms["approval"] = terms["approval"] or None
        terms = {"permission": key, "description": pin.description, "idempotent": False, **terms}
        tool = Tool(key=key, parameters=pin.input_schema, **terms)
        # Whatever is wrong with what the server says, the mend is the same.
        pinned = place.beside().whole(f"A schema of `{name}` (`{name}: false` leaves it out)")
        schemas = filter(None, (pin.input_schema, pin.output_schema))
        if all(read_schema(each, pinned) for each in schemas) and toolbox.add_remote(tool, place):
            yield key, McpTool(server=server, name=name, pin=pin, timeout_seconds=seconds)


def _terms(toolbox: Toolbox) -> dict[str, fields.Check[Any]]:
    def approval(value: Any, place: Place) -> ApprovalRule | bool | None:
        if value is False:
            return False
        if not isinstance(value, dict):
            place.report("`approval` is not a rule. Write false, or one such as {roles: [admin]}.")
            return None
        usual = {"roles": [ADMIN_ROLE], "timeout_seconds": _USUAL_APPROVAL.timeout_seconds}
        return toolbox.read_approval(usual | value, place)

    return {
        "approval": approval,
        "timeout_seconds": fields.seconds,
        "permission": fields.word,
        **fields.ACCESS,
    }


def _has_one_way(given: dict[str, Any], place: Place) -> bool:
    is_http = given.get("url") is not None
    if is_http == (given.get("command") is not None):
        place.report(f"{place.label} needs either `url` or `command`. Give one of them.")
        return False
    for name in given.keys() & (_OF_STDIO if is_http else _OF_HTTP):
        way = "command" if is_http else "url"
        place.at(name).report(f"`{name}` is for a server with a `{way}`. Remove it.")
    return True


def _command(value: Any, place: Place) -> tuple[str, ...] | None:
    if not (value and isinstance(value, list)):
        place.report("`command` is not a list. Write one such as [node, server.js].")
        return None
    words = [fields.text(each, place.at(index)) for index, each in enumerate(value)]
    return None if None in words else tuple(map(str, words))


def _sandbox(directory: Path) -> fields.Check[Confinement | bool]:
    def path(value: Any, place: Place) -> str | None:
        given = fields.matching("[^\0]+", "Write the path of a file or a folder.")(value, place)
        if given and (directory / given).resolve() == directory.resolve():
            place.report("A server is never shown all of the project. Name what it needs in there.")
            return None
        return given

    def check(value: Any, place: Place) -> Confinement | bool:
        if isinstance(value, bool):
            return value and Confinement()
        paths = fields.list_of(path)
        checks: dict[str, fields.Check[Any]] = {
            "read": paths,
            "write": paths,
            "network": fields.flag,
        }
        return Confinement(**fields.read_fields(value, place, checks))

    return check


def _pairs(names: str, values: str, rule: str) -> fields.Check[tuple[tuple[str, str], ...]]:
    check_name = fields.matching(names, "Write a name of ASCII letters, digits and _.")
    check_value = fields.matching(values, f"Write {rule}.")

    def check(value: Any, place: Place) -> tuple[tuple[str, str], ...]:
        return tuple(
            (check_name(name, here.beside()) or "", check_value(item, here) or "")
            for name, item, here in fields.entries(value, place)
        )

    return check
