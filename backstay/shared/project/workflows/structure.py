"""Checks that every run of a graph ends, and in exactly one `final` node."""

from graphlib import CycleError, TopologicalSorter

from backstay.shared.project.problems import Place
from backstay.shared.workflows.expressions import RESERVED
from backstay.shared.workflows.graph import (
    Approval,
    Each,
    Final,
    Graph,
    Join,
    Node,
    Parallel,
    Wait,
)

_TAKEN_NAMES = RESERVED | {"input", "nodes", "state", "index", "loop", "self"}
_END = ""  # Where every final node leads.


def check_fields(node: Node, place: Place) -> bool:
    """What the types of a node's fields do not say."""
    match node:
        case Parallel(next=()):
            field, mistake = "next", "starts nothing. List its branches"
        case Parallel() | Join() | Final() if node.on_failure != "fail":
            field, mistake = "on_failure", "has nothing to skip or retry. Remove `on_failure`"
        case Approval(roles=()):
            field, mistake = "roles", "has no roles, so nobody could approve. Name at least one"
        case Approval() if node.on_failure != "fail":
            field = "on_failure"
            mistake = "cannot skip or retry a decision. Name the way on after a no in `else`"
        case Wait() if [node.seconds, node.until, node.signal].count(None) != 2:
            field, mistake = "type", "waits for one thing. Give it `seconds`, `until` or `signal`"
        case Wait(signal=str(), timeout_seconds=None):
            field, mistake = "signal", "could wait for ever. Add `timeout_seconds`"
        case Wait(signal=None) if node.timeout_seconds or node.output:
            field, mistake = "type", "has no `signal`. Remove `timeout_seconds` and `output`"
        case Each() if node.as_ in _TAKEN_NAMES:
            field, mistake = "as", f"cannot call its item `{node.as_}`. Choose another name"
        case _:
            return True
    place.at(field).report(f"{place.label} {mistake}.")
    return False


def check_structure(graph: Graph, place: Place) -> bool:
    try:
        order = in_order(graph)
    except CycleError as error:
        cycle = error.args[1]
        place.at(cycle[-2]).report(
            f"The cycle {' -> '.join(cycle)} has no bound. "
            "Put what repeats in the `body` of a `loop` node, which has `max_rounds`."
        )
        return False
    strays = [name for name in order if name != graph.start and not graph.incoming[name]]
    for name in strays:
        place.at(name).report(f"No path leads to the node `{name}`. Link to it, or remove it.")
    meetings = _meetings(graph, order)
    split = [
        name
        for name, node in graph.nodes.items()
        if isinstance(node, Parallel) and meetings[name] == _END
    ]
    for name in split:
        place.at(name).report(
            f"The branches of `{name}` can reach different `final` nodes at once. "
            "Lead them all to one `join` first."
        )
    return not strays and not split


def in_order(graph: Graph) -> list[str]:
    """Each node comes after those that lead to it."""
    sorter = TopologicalSorter[str](dict.fromkeys(graph.nodes, ()))
    for name, node in graph.nodes.items():
        for successor in node.successors:
            sorter.add(successor, name)
    return list(sorter.static_order())


def _meetings(graph: Graph, order: list[str]) -> dict[str, str]:
    """For each node, the first that every path from it passes: its immediate post-dominator."""
    rank = {name: position for position, name in enumerate([*order, _END])}
    meetings: dict[str, str] = {}
    for name in reversed(order):
        meeting, *others = graph.nodes[name].successors or (_END,)
        for other in others:
            while meeting != other:
                if rank[meeting] > rank[other]:
                    meeting, other = other, meeting
                meeting = meetings[meeting]
        meetings[name] = meeting
    return meetings
