"""A graph with only what the interpreter reads: names, edges, bounds and failure policies."""

from typing import Any

from backstay.shared.workflows.graph import (
    AnyNode,
    Condition,
    Each,
    Final,
    Graph,
    Join,
    Loop,
    Parallel,
    Pause,
    Subgraph,
    ToolCall,
    Wait,
)


def shape_of(graph: Graph) -> Graph:
    nodes = {name: _stand_in(node) for name, node in graph.nodes.items()}
    return Graph(start=graph.start, nodes=nodes)


def _stand_in(node: AnyNode) -> AnyNode:
    """Each is built anew, so that no field gets into Temporal's history by being overlooked."""
    kept: dict[str, Any] = {"on_failure": node.on_failure}
    match node:
        case Final():
            return Final(output=None, **kept)
        case Condition():
            return Condition(test=None, then=node.then, else_=node.else_, **kept)
    kept["next"] = node.next
    match node:
        case Parallel() | Join():
            return type(node)(**kept)
        case Subgraph():
            return Subgraph(body=shape_of(node.body), **kept)
        case Loop():
            return Loop(body=shape_of(node.body), max_rounds=node.max_rounds, **kept)
        case Each():
            return Each(body=shape_of(node.body), over=None, max_parallel=node.max_parallel, **kept)
        case Pause():
            return Wait(else_=node.else_, **kept)
    return ToolCall(tool="", **kept)  # To the interpreter, all other work is alike.
