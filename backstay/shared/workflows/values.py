"""The data of a run: what each node is given, worked out from the input and earlier results."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import msgspec

from backstay.errors import BackstayError, Code
from backstay.shared.limits import MAX_NODE_VALUE_BYTES
from backstay.shared.release import is_template
from backstay.shared.workflows import expressions
from backstay.shared.workflows.addresses import Address, graph_at, node_at
from backstay.shared.workflows.expressions import BadExpression
from backstay.shared.workflows.graph import (
    Condition,
    Each,
    Final,
    Graph,
    Loop,
    Node,
    Subgraph,
    Work,
)
from backstay.shared.workflows.kinds import fields_of_kind, written_name
from backstay.shared.workflows.messages import Done

_PYTHON_TYPES = {"boolean": (bool,), "number": (int, float), "string": (str,), "array": (list,)}


class Values:
    """Both `evaluate` and `compute` raise `BackstayError`, which the driver reports as `Failed`."""

    def __init__(
        self,
        graph: Graph,
        given: Any,
        sendable: Any,
        results: MutableMapping[str, Any] | None = None,
    ) -> None:
        """`given` is the run's input, and `sendable` the part of it that `send` allows."""
        self._graph = graph
        self._given = given
        self._sendable = sendable
        self._results = {} if results is None else results

    @property
    def output(self) -> Any:
        return self._results[_output_of("")]

    def record(self, execution: str, value: Any) -> None:
        """Keep what an `Execute` or a `Compute` gave. Do so before applying its `Done`."""
        address = Address.of(execution)
        if isinstance(node_at(self._graph, execution), Final):
            self._results[_output_of(address.scope)] = value
        else:
            self._results[address.slot if address.phase in ("", "leave") else execution] = value

    def evaluate(self, execution: str) -> dict[str, Any]:
        """For an `Execute`: the node's templates and expressions, worked out, by field."""
        address, node = Address.of(execution), node_at(self._graph, execution)
        variables = self._variables(address.scope, sent=isinstance(node, Work) and node.sends)
        return {
            name: _work_out(address, node, name, variables)
            for name in fields_of_kind(type(node), "template", "expression")
        }

    def compute(self, execution: str) -> tuple[Done, Any]:
        """For a `Compute`: its fact, and the value to record."""
        address, node = Address.of(execution), node_at(self._graph, execution)
        if address.phase == "leave":
            return Done(execution), _bounded(address, self._result(address, node))
        variables = self._variables(address.scope)
        if address.phase == "until":
            state = self._results[_output_of(address.at(position=address.position))]
            variables |= {"state": state, "index": address.position}
            holds = _work_out(address, node, "until", variables)
            assert isinstance(node, Loop)
            if node.at_limit == "fail" and not holds and address.position == node.max_rounds - 1:
                raise _error(address, f"was not done after {node.max_rounds} rounds", limit=True)
            return Done(execution, holds=holds), None
        value = _work_out(address, node, _COMPUTED[type(node)], variables)
        if isinstance(node, Each) and len(value) > node.max_items:
            what = f"has {len(value)} items, and `max_items` is {node.max_items}"
            raise _error(address, what, limit=True)
        holds = value if isinstance(node, Condition) else True
        return Done(execution, holds, len(value) if isinstance(node, Each) else 0), value

    def _result(self, address: Address, container: Node) -> Any:
        if not isinstance(container, Each):
            return self._results[_output_of(address.at(position=address.position))]
        count = len(self._results[address.at("enter")])
        return [self._results[_output_of(address.at(position=each))] for each in range(count)]

    def _variables(self, scope: str, *, sent: bool = False) -> dict[str, Any]:
        own = _Nodes(graph_at(self._graph, scope), scope, self._results)
        if not scope:
            return {"input": self._sendable if sent else self._given, "nodes": own}
        address, container = Address.of(scope), node_at(self._graph, scope)
        entered = self._results[address.at("enter")]
        if address.position is None:
            return {"input": entered, "nodes": own}
        variables = self._variables(address.scope, sent=sent)
        own.outer = variables["nodes"]
        if isinstance(container, Each):
            variables[container.as_] = entered[address.position]
        elif address.position == 0:
            variables["state"] = entered
        else:
            previous = address.at(position=address.position - 1)
            variables["state"] = self._results[_output_of(previous)]
        return variables | {"nodes": own, "index": address.position}


_COMPUTED: dict[type[Node], str] = {
    Condition: "test",
    Final: "output",
    Subgraph: "input",
    Loop: "state",
    Each: "over",
}


class _Nodes(Mapping[str, Any]):
    """The results that a scope sees. It is a view, so that making one costs nothing."""

    def __init__(self, graph: Graph, scope: str, results: Mapping[str, Any]) -> None:
        self._graph = graph
        self._scope = scope
        self._results = results
        self.outer: Mapping[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name in self._graph.nodes:
            return self._results[Address(self._scope, name).slot]
        return self.outer[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in {**self.outer, **self._graph.nodes} if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _output_of(scope: str) -> str:
    return f"{scope}:output"


def _work_out(address: Address, node: Node, name: str, variables: Mapping[str, Any]) -> Any:
    source, written = getattr(node, name), written_name(type(node), name)
    if name in fields_of_kind(type(node), "template"):
        return _render(address, written, source, variables) if is_template(source) else source
    try:
        value = expressions.evaluate(source, variables)
    except BadExpression as mistake:
        raise _error(address, f"failed: its `{written}` {mistake}") from None
    wanted = node.takes.get(name)
    if wanted and source is not None and type(value) not in _PYTHON_TYPES[wanted]:
        raise _error(address, f"failed: its `{written}` gives no {wanted}")
    return _bounded(address, value)


def _render(address: Address, written: str, source: str, variables: Mapping[str, Any]) -> str:
    from backstay.shared import templates  # Jinja2 is imported only if a project uses it.

    try:
        return templates.render(source, variables)
    except templates.BadTemplate as mistake:
        raise _error(address, f"failed: its `{written}` {mistake}") from None


def _bounded(address: Address, value: Any) -> Any:
    """A loop could otherwise double its state in every round."""
    if len(msgspec.json.encode(value)) > MAX_NODE_VALUE_BYTES:
        raise _error(address, f"gives more than {MAX_NODE_VALUE_BYTES:,} bytes", limit=True)
    return value


def _error(address: Address, what: str, *, limit: bool = False) -> BackstayError:
    code = Code.WORKFLOW_LIMIT_EXCEEDED if limit else Code.EXPRESSION_FAILED
    return BackstayError(code, f"The node `{address.slot}` {what}.")
