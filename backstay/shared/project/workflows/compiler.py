"""Turns an operation's `workflow` into the graph of its release."""

from collections.abc import Callable, Mapping
from typing import Any, get_type_hints

import msgspec
from pydantic import TypeAdapter

from backstay.shared.pointers import steps_of
from backstay.shared.project import egress
from backstay.shared.project.config import Config
from backstay.shared.project.modules import FoundModule
from backstay.shared.project.problems import Place
from backstay.shared.project.tools import Toolbox
from backstay.shared.project.workflows import structs
from backstay.shared.project.workflows.dataflow import Dataflow
from backstay.shared.project.workflows.reading import Reader, References
from backstay.shared.project.workflows.shapes import Shape
from backstay.shared.release import SEARCH_KNOWLEDGE, Operation
from backstay.shared.workflows.graph import TEXT, BuiltIn, Compact, Model, Node, Subagent
from backstay.shared.workflows.kinds import fields_of_kind

_MESSAGE: dict[str, Any] = {"type": "object", "properties": {"message": {"type": "string"}}}
# What an operation may set beside a workflow. The rest is about one model's conversation.
_OF_A_WORKFLOW = {
    *("key", "permission", "feature", "entitlement", "scopes", "route", "input", "send", "output"),
    *("max_input_bytes", "max_output_bytes", "timeout_seconds", "on_rejection"),
    *("classification", "data_policy", "description", "budget", "delegated_tools"),
    *("knowledge", "max_passages"),
}


def read_node_types(
    modules: list[FoundModule], toolbox: Toolbox, *, complete: bool
) -> dict[str, str | None]:
    """The key of the tool behind each node type that a module registers."""
    types: dict[str, str | None] = {}
    taken: dict[str, Place] = {}
    for module in modules:
        check_tool = toolbox.reference(module.name, complete=complete)
        for name, given, place in module.node_types:
            if structs.name(name, place) and place.claim(
                "node type", f"{module.name}.{name}", taken
            ):
                types[f"{module.name}.{name}"] = check_tool(given["tool"], place)
    return types


def with_workflow(
    operation: Operation,
    given: dict[str, Any],
    place: Place,
    references: References,
    config: Config,
    toolbox: Toolbox,
    operations: Mapping[str, Operation],
) -> Operation | None:
    """`operation` was read from the other fields of `given`."""
    usual = Operation(key="", permission="", instructions="", route="")
    for field in given.keys() & {*Operation.__struct_fields__} - _OF_A_WORKFLOW:
        if getattr(operation, field) != getattr(usual, field):
            place.at(field).report(
                f"`{field}` does not apply to a workflow. Remove it, or move it to a node."
            )
    if given.get("route") is not None and not operation.route:
        return None  # Its nodes are not blamed for that.
    reader = Reader(references, operation.route or None)
    if (graph := reader.read(given["workflow"], place.at("workflow"))) is None:
        return None

    nodes = graph.all_nodes()
    tools: dict[str, None] = {}
    for node in nodes:
        here, called = reader.places[id(node)], _named([node], "tool")
        if isinstance(node, BuiltIn):
            called = (toolbox.add_built_in(node.tool, here),)
        elif isinstance(node, Subagent):  # Its tools are the child's.
            continue
        elif isinstance(node, Model | Compact):
            alone = msgspec.structs.replace(operation, route=node.route, tools=called)
            egress.check_served(alone, config.routes, config.deployments, here.at("route"))
        tools |= dict.fromkeys(called)
        if SEARCH_KNOWLEDGE in called and not operation.knowledge:
            here.report(
                f"{here.label} has nothing to search. List bases in the operation's `knowledge`."
            )
    if operation.knowledge and SEARCH_KNOWLEDGE not in tools:
        place.at("knowledge").report("No node searches `knowledge`. Add a `retrieve` node.")
    # Nor are expressions for a mistake in the schemas that they are checked against.
    unread = [
        each for each in ("input", "output") if given.get(each) and not getattr(operation, each)
    ]
    output = Shape()
    if not unread and operation.send is not None:
        sent = ("",) if operation.input is None else operation.send  # A message is all there is.
        sendable = frozenset(tuple(steps_of(pointer)) for pointer in sent)
        output = Dataflow(
            reader.places,
            lambda key: _signature(toolbox, key),
            lambda key: _interface(operations.get(key)),
        ).check(
            graph,
            Shape.of_schema(_MESSAGE if operation.input is None else operation.input, sendable),
            Shape.of_schema(_output_schema(operation)),
        )
    return msgspec.structs.replace(
        operation,
        engine="workflow",
        workflow=graph,
        output_may_leave=not output.withheld,
        route=next(iter(_named(nodes, "route")), ""),
        tools=tuple(tools),
    )


def _output_schema(operation: Operation) -> dict[str, Any]:
    return TEXT | {"additionalProperties": False} if operation.output is None else operation.output


def _interface(operation: Operation | None) -> tuple[Shape, Shape]:
    if operation is None:  # It has a mistake of its own.
        return Shape(), Shape()
    taken = operation.input or _MESSAGE | {"required": ["message"], "additionalProperties": False}
    if operation.max_images:
        taken = taken | {"properties": {**taken.get("properties", {}), "images": {}}}
    return Shape.of_schema(taken), Shape.of_schema(_output_schema(operation))


def _named(nodes: list[Node], kind: str) -> tuple[str, ...]:
    values = (getattr(node, each) for node in nodes for each in fields_of_kind(type(node), kind))
    lists = ((value,) if isinstance(value, str) else value or () for value in values)
    return tuple(dict.fromkeys(name for names in lists for name in names))


def _signature(toolbox: Toolbox, key: str) -> tuple[Shape, Shape]:
    if key not in toolbox.tools:  # It has a mistake of its own.
        return Shape(), Shape()
    return Shape.of_schema(toolbox.tools[key].parameters), _returned(toolbox.functions[key])


def _returned(function: Callable[..., Any]) -> Shape:
    """A return type is optional, and need not be one that has a schema."""
    try:
        schema = TypeAdapter(get_type_hints(function)["return"]).json_schema(mode="serialization")
    except Exception:  # Annotations and types bring their own code.
        return Shape()
    wrapped = schema.get("title") == "Sourced" or "Sourced" in schema.get("$defs", ())
    return Shape() if wrapped else Shape.of_schema(schema)
