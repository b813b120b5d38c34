"""Reads a written workflow, and expands its patterns, named subgraphs and modules' node types."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from backstay.shared.budgets import Budget
from backstay.shared.limits import MAX_WORKFLOW_DEPTH, MAX_WORKFLOW_NODES
from backstay.shared.project import fields
from backstay.shared.project.delegation import read_budget
from backstay.shared.project.problems import Place, suggest
from backstay.shared.project.schemas import read_schema
from backstay.shared.project.workflows import structs
from backstay.shared.project.workflows.patterns import AnyPattern, Pattern
from backstay.shared.project.workflows.structure import check_fields, check_structure
from backstay.shared.workflows.graph import Graph, Node, Pause, Policy, Retry, Step, Work
from backstay.shared.workflows.kinds import NODE_TYPES, fields_of_kind

PATTERNS: dict[str, type[Pattern]] = {
    str(each.__struct_config__.tag): each for each in get_args(AnyPattern)
}


@dataclass(frozen=True)
class References:
    """Checks on the names that the rest of the project declares."""

    route: fields.Check[str]
    tool: fields.Check[str]
    role: fields.Check[str]
    node_types: Mapping[str, str | None]  # The key of each one's tool, or None if that is wrong.
    operation: fields.Check[str]


class Reader:
    def __init__(self, references: References, default_route: Any) -> None:
        self.places: dict[int, Place] = {}  # By the `id` of each node.
        self._node_types = references.node_types
        self._default_route = default_route
        self._subgraphs: dict[str, tuple[Any, Place]] = {}
        self._used: set[str] = set()
        self._policies: list[Any] = [None]  # The default of each graph that is being read.
        self._count = 0
        self._checks: structs.Checks = {
            "route": references.route,
            "tool": references.tool,
            "role": references.role,
            "operation": references.operation,
            "name": structs.name,
            "template": fields.text,
            "expression": _expression,
            "schema": read_schema,
            "seconds": fields.seconds,
            "pause": lambda value, place: 0.0 if value == 0 else fields.seconds(value, place),
            Budget: read_budget,
            Policy: self._policy,
            Graph: self._body,
        }

    def read(self, value: Any, place: Place) -> Graph | None:
        """None if a mistake was reported."""
        if (given := fields.mapping(value, place)) is None:
            return None
        named = fields.entries(given.get("subgraphs"), place.at("subgraphs"))
        self._subgraphs = {name: (item, here) for name, item, here in named}
        graph = self._graph(_without(given, "subgraphs"), place)
        for name, (_, here) in self._subgraphs.items():
            if graph and name not in self._used:
                here.report(f"No node runs `{name}`. Give one `body: {name}`, or remove it.")
        return graph

    def _body(self, value: Any, place: Place) -> Graph | None:
        if len(self._policies) > MAX_WORKFLOW_DEPTH:
            place.report(
                f"Graphs nest over {MAX_WORKFLOW_DEPTH} deep here, or one runs itself. "
                "Flatten them, or use a `loop`."
            )
            return None
        if isinstance(value, str):
            mend = "Declare it under the workflow's `subgraphs`."
            if fields.reference("subgraph", self._subgraphs, mend)(value, place) is None:
                return None
            self._used.add(value)
            value, place = self._subgraphs[value]
        given = fields.mapping(value, place)
        return None if given is None else self._graph(given, place)

    def _graph(self, given: dict[str, Any], place: Place) -> Graph | None:
        policy = given.get("on_failure")
        if policy is not None and (policy := self._policy(policy, place.at("on_failure"))) is None:
            return None
        self._policies.append(policy or self._policies[-1])
        read = self._expand if "pattern" in given else self._written_out
        graph = read(_without(given, "on_failure"), place)
        self._policies.pop()
        return graph

    def _expand(self, given: dict[str, Any], place: Place) -> Graph | None:
        known = fields.reference("pattern", PATTERNS, f"The patterns are {', '.join(PATTERNS)}.")
        if (name := known(given["pattern"], place.at("pattern"))) is None:
            return None
        given = {"route": self._default_route} | _without(given, "pattern")
        pattern = structs.read_struct(PATTERNS[name], given, place, self._checks)
        if pattern is None:
            return None
        return self._written_out(pattern.expand(), place.whole(f"The pattern `{name}`"))

    def _written_out(self, given: dict[str, Any], place: Place) -> Graph | None:
        nodes = given.get("nodes")
        names = {str(name) for name in nodes} if isinstance(nodes, dict) else None
        edge = fields.reference("node", names, "Name one of the `nodes` of the same graph.")
        checks: dict[str, fields.Check[Any]] = {"start": edge, "nodes": fields.mapping}
        found = fields.read_fields(given, place, checks, required=checks)
        self._count += len(names or ())
        if self._count > MAX_WORKFLOW_NODES:
            place.report(f"The workflow has over {MAX_WORKFLOW_NODES:,} nodes. Use an `each`.")
            return None
        read: dict[str, Any] = {
            name: structs.name(name, here.beside().called(f"The name `{name}`"))
            and self._node(item, here.called(f"The node `{name}`"), {**self._checks, "edge": edge})
            for name, item, here in fields.entries(found.get("nodes"), place.at("nodes"))
        }
        if found.keys() != checks.keys() or not all(read.values()):
            return None
        graph = Graph(start=found["start"], nodes=read)
        return graph if check_structure(graph, place.at("nodes")) else None

    def _node(self, value: Any, place: Place, checks: structs.Checks) -> Node | None:
        if (given := fields.mapping(value, place)) is None:
            return None
        name, types = given.get("type"), [*NODE_TYPES, *self._node_types]
        given = _without(given, "type")
        if name not in types:
            what = f"the unknown type `{name}`" if isinstance(name, str) else "no `type`"
            mend = suggest(str(name), types, f"The types are {', '.join(types)}.")
            place.at("type").report(f"{place.label} has {what}. {mend}")
            return None
        if name in self._node_types:
            if self._node_types[name] is None:
                return None
            name, given = "tool", _as_tool_call(self._node_types[name], given, place)
        kind = NODE_TYPES[str(name)]
        if fields_of_kind(kind, "route"):
            given = {"route": self._default_route} | given
        # A pause has no default, or `on_failure: skip` would wave every approval through.
        if issubclass(kind, Work) and not issubclass(kind, Pause):
            given = {"on_failure": self._policies[-1]} | given
        if issubclass(kind, Step) and given.keys() <= {*kind.__struct_encode_fields__} - {"next"}:
            place.at("next").report(
                f"{place.label} has no `next`, so its path reaches no `final` node. Add one."
            )
        node = structs.read_struct(kind, given, place, checks)
        if node is None or not check_fields(node, place):
            return None
        self.places[id(node)] = place
        return node

    def _policy(self, value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return structs.read_struct(Retry, value, place, self._checks)
        if isinstance(value, Retry) or value in ("fail", "skip"):
            return value
        place.report(f"{place.label} is no policy. Write fail, skip, or {{retry: 3}}.")
        return None


def _as_tool_call(tool: str | None, given: dict[str, Any], place: Place) -> dict[str, Any]:
    arguments = _without(given, *Step.__struct_encode_fields__)
    for name in arguments:
        place.at("arguments").at(name, place.at(name).line)
    return _without(given, *arguments) | {"tool": tool, "arguments": arguments}


def _without(given: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: item for name, item in given.items() if name not in names}


def _expression(value: Any, place: Place) -> Any:
    if _is_json(value):
        return value
    place.report(f"{place.label} is not JSON. Use CEL text, numbers, booleans, lists and dicts.")
    return None


def _is_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(name, str) and _is_json(item) for name, item in value.items())
    if isinstance(value, list):
        return all(map(_is_json, value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)
