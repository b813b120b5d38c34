"""Checks that every run of a graph ends, in exactly one `final` node, and heeds each refusal."""

from collections.abc import Iterator
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_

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
    bypassed = list(_bypassed(graph, order))
    for approval, name in bypassed:
        place.at(approval).report(
            f"`{name}` would run though `{approval}` is refused, since a parallel branch leads "
            f"there too. Remove `else`, or lead it to the `join` and test `has(nodes.{approval})`."
        )
    return not (strays or split or bypassed)


def in_order(graph: Graph) -> list[str]:
    """Each node comes after those that lead to it."""
    sorter = TopologicalSorter[str](dict.fromkeys(graph.nodes, ()))
    for name, node in graph.nodes.items():
        for successor in node.successors:
            sorter.add(successor, name)
    return list(sorter.static_order())


def _bypassed(graph: Graph, order: list[str]) -> Iterator[tuple[str, str]]:
    """Each approval whose `else` avoids a node that runs all the same, with the first such node."""
    bit = {name: 1 << position for position, name in enumerate(order)}
    ahead = dict(bit)  # The bits of each node, and of all that it leads to.
    for name in reversed(order):
        for successor in graph.nodes[name].successors:
            ahead[name] |= ahead[successor]
    forks = [(name, node) for name, node in graph.nodes.items() if isinstance(node, Parallel)]
    for name, node in graph.nodes.items():
        if not (isinstance(node, Approval) and node.else_):
            continue
        branches = (each for fork, at in forks if ahead[fork] & bit[name] for each in at.next)
        beside = reduce(or_, (ahead[each] for each in branches if not ahead[each] & bit[name]), 0)
        if both := beside & ahead[node.next] & ~ahead[node.else_]:
            reached = (each for each in order if both & bit[each])
            working = (n for n in reached if not isinstance(graph.nodes[n], Join | Parallel))
            if first := next(working, None):
                yield name, first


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
