"""Follows values through a graph: what each node may read, and whether it fits where it goes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from backstay.shared.project.problems import Place, suggest
from backstay.shared.project.workflows.inference import Mistake, Names, check_template, infer
from backstay.shared.project.workflows.shapes import NOTHING, Shape
from backstay.shared.project.workflows.structure import in_order
from backstay.shared.workflows.graph import (
    Condition,
    Each,
    Final,
    Graph,
    Job,
    Loop,
    Node,
    Subagent,
    Subgraph,
    ToolCall,
    Work,
)
from backstay.shared.workflows.kinds import fields_of_kind, written_name

_INDEX = Shape.of_literal(0)


class Dataflow:
    def __init__(
        self,
        places: Mapping[int, Place],
        signature: Callable[[str], tuple[Shape, Shape]],
        interface: Callable[[str], tuple[Shape, Shape]],
    ) -> None:
        """The last two give the shapes of what a tool, and an operation, takes and gives."""
        self._places = places
        self._signature = signature
        self._interface = interface

    def check(self, graph: Graph, given: Shape, wanted: Shape) -> Shape:
        """Gives the shape of the output."""
        return self._graph(graph, Names({"input": given}, _no_node), wanted)

    def _graph(self, graph: Graph, outer: Names, wanted: Shape | None = None) -> Shape:
        order = in_order(graph)
        bit = {name: 1 << position for position, name in enumerate(order)}
        earlier = dict.fromkeys(order, 0)  # The bits of the nodes that lead to each.
        results: dict[str, Shape | None] = {}

        def result_for(reader: str, name: str) -> Shape:
            if name not in graph.nodes:
                try:
                    return outer.node(name)
                except _NoNode as missing:
                    raise _NoNode(name, *missing.known, *graph.nodes) from None
            if not earlier[reader] & bit[name]:
                raise Mistake(
                    f"uses `nodes.{name}`, which cannot have run yet. "
                    f"Use only nodes on a path to `{reader}`, as after a `join`."
                )
            if (result := results[name]) is None:
                raise Mistake(f"uses `nodes.{name}`, which gives no result. Use another node.")
            return result

        outputs = []
        for name in order:
            node, names = graph.nodes[name], replace(outer, node=partial(result_for, name))
            if isinstance(node, Final):
                outputs.append(self._field(name, node, "output", names, wanted))
            else:
                results[name] = self._node(name, node, names)
            for successor in node.successors:
                earlier[successor] |= earlier[name] | bit[name]
        return Shape.either(outputs)

    def _node(self, name: str, node: Node, names: Names) -> Shape | None:
        field = partial(self._field, name, node)
        match node:
            case ToolCall():
                arguments, result = self._signature(node.tool)
                field("arguments", names, arguments)
                return result
            case Subagent():
                taken, result = self._interface(node.operation)
                if field("input", names, taken).withheld:
                    place = self._place(name, node, "input")
                    place.report(
                        f"{place.label} holds input that may not leave. "
                        "Add a pointer to that input to the operation's `send`."
                    )
                if isinstance(node, Job):
                    field("delay_seconds", names)
                    return result if node.wait else Shape.of_schema(node.result_schema)
                return result
            case Work():
                for each in fields_of_kind(type(node), "template"):
                    place = self._place(name, node, each)
                    check_template(getattr(node, each), names, place, sent=node.sends)
                for each in fields_of_kind(type(node), "expression"):
                    field(each, names)
                return Shape.of_schema(node.result_schema)
            case Condition():
                return field("test", names)
            case Subgraph():
                own = Names({"input": field("input", names)}, _no_node, input_is_filtered=False)
                return self._graph(node.body, own)
            case Each():
                inner = _with(names, {node.as_: field("over", names).item})
                return Shape.of_items(self._graph(node.body, inner))
            case Loop():
                output = self._rounds(node, names, field("state", names))
                field("until", _with(names, {"state": output}))
                return output
        return None

    def _rounds(self, loop: Loop, names: Names, state: Shape) -> Shape:
        """Every round must give what the first was given, since the next reads it."""
        wanted = state
        if isinstance(loop.state, dict):
            wanted = replace(state, schema=state.schema | {"required": list(loop.state)})
        if loop.state == {}:
            state = wanted = Shape()
        output = self._graph(loop.body, _with(names, {"state": state}), wanted)
        if output.withheld and not state.sendable <= output.sendable:
            state = replace(
                state, sendable=NOTHING
            )  # A later round holds back more than the first.
            output = self._graph(loop.body, _with(names, {"state": state}), wanted)
        return output

    def _field(
        self, name: str, node: Node, field: str, names: Names, wanted: Shape | None = None
    ) -> Shape:
        place = self._place(name, node, field)
        shape = infer(getattr(node, field), names, place)
        if field in node.takes:
            wanted = Shape({"type": node.takes[field]})
        for path, misfit in shape.misfits(wanted) if wanted else ():
            here = place
            for step in path:
                here = here.at(step).called(f"`{step}` in {here.label}")
            here.report(f"{here.label} {misfit}")
        return shape

    def _place(self, name: str, node: Node, field: str) -> Place:
        written = written_name(type(node), field)
        return self._places[id(node)].at(written).called(f"`{name}.{written}`")


class _NoNode(Mistake):
    def __init__(self, name: str, *known: str) -> None:
        mend = suggest(name, known, "Name an earlier node. A subgraph sees only its own.")
        super().__init__(f"uses `nodes.{name}`, but there is no such node here. {mend}")
        self.known = known


def _no_node(name: str) -> Shape:
    raise _NoNode(name)


def _with(names: Names, variables: Mapping[str, Shape]) -> Names:
    return replace(names, variables={**names.variables, **variables, "index": _INDEX})
