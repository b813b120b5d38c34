"""Walks a graph: a fact goes in, and commands come out. It has no clock, network or randomness.

- Each edge is settled once, as taken or not. A node runs when all of its edges are settled and one
  was taken. If none was, neither are its own. So a join never waits for a branch left aside.
- A fact costs as much as the edges that it settles, and the state holds only open scopes.
- A fact that answers no open command changes nothing, so each may be given twice.
"""

from collections import deque

from msgspec import Struct

from backstay.shared.limits import MAX_BACKOFF_SECONDS
from backstay.shared.workflows.addresses import Address, graph_at
from backstay.shared.workflows.graph import (
    Container,
    Each,
    Final,
    Graph,
    Join,
    Loop,
    Node,
    Parallel,
    Pause,
    Retry,
    Work,
)
from backstay.shared.workflows.messages import (
    Cancel,
    Command,
    Complete,
    Compute,
    Done,
    Execute,
    Fact,
    Fail,
    Failed,
    Sleep,
)

Request = Execute | Compute | Sleep


class Bodies(Struct):
    """The progress of a container."""

    size: int
    started: int = 0
    running: dict[str, None] = {}


class Scope(Struct):
    """One run of one graph."""

    open: dict[str, Request] = {}
    arrivals: dict[str, tuple[int, bool]] = {}  # Edges settled so far, and whether one was taken.
    containers: dict[str, Bodies] = {}


class State(Struct):
    """Plain data, which msgspec can store. It has no scopes before the start and after the end."""

    scopes: dict[str, Scope] = {}


class Interpreter:
    """Changes `state` in place, since a copy for each fact would make a run quadratic."""

    def __init__(self, graph: Graph, state: State | None = None) -> None:
        self.graph = graph
        self.state = state or State()
        self._commands: list[Command] = []

    def start(self) -> list[Command]:
        self._commands = []
        self._open_scope("")
        return self._commands

    def apply(self, fact: Fact) -> list[Command]:
        self._commands = []
        address = Address.of(fact.id)
        scope = self.state.scopes.get(address.scope)
        if scope and scope.open.pop(fact.id, None):
            if isinstance(fact, Failed):
                self._fail(address, fact)
            else:
                self._succeed(address, fact)
        return self._commands

    def pending(self) -> list[Request]:
        """The commands that await a fact: what a driver takes up after a replay."""
        return [each for scope in self.state.scopes.values() for each in scope.open.values()]

    def _node(self, address: Address) -> Node:
        return graph_at(self.graph, address.scope).nodes[address.name]

    def _request(self, address: Address, command: Request) -> None:
        self.state.scopes[address.scope].open[command.id] = command
        self._commands.append(command)

    def _open_scope(self, scope: str) -> None:
        self.state.scopes[scope] = Scope()
        self._settle(scope, [(graph_at(self.graph, scope).start, True)])

    def _settle(self, scope: str, edges: list[tuple[str, bool]]) -> None:
        graph, arrivals = graph_at(self.graph, scope), self.state.scopes[scope].arrivals
        queue = deque(edges)
        while queue:
            name, taken = queue.popleft()
            settled, reached = arrivals.pop(name, (0, False))
            node, reached = graph.nodes[name], reached or taken
            if settled + 1 < graph.incoming[name]:
                arrivals[name] = settled + 1, reached
            elif not reached or isinstance(node, Parallel | Join):
                queue.extend((successor, reached) for successor in node.successors)
            else:
                self._begin(Address(scope, name), node)

    def _begin(self, address: Address, node: Node) -> None:
        if isinstance(node, Work):
            self._request(address, Execute(address.at()))
        else:
            phase = "enter" if isinstance(node, Container) else ""
            self._request(address, Compute(address.at(phase)))

    def _leave(self, address: Address, node: Node, *, onward: bool) -> None:
        onward = onward or node.otherwise is None
        edges = [(name, onward) for name in node.onward]
        if node.otherwise is not None:
            edges.append((node.otherwise, not onward))
        self._settle(address.scope, edges)

    def _succeed(self, address: Address, fact: Done) -> None:
        node, containers = self._node(address), self.state.scopes[address.scope].containers
        if address.phase == "backoff":
            self._begin(address, node)
        elif address.phase == "enter":
            size = node.max_rounds if isinstance(node, Loop) else 1
            containers[address.name] = Bodies(fact.size if isinstance(node, Each) else size)
            self._advance(address, node)
        elif address.phase == "until":
            if fact.holds:
                containers[address.name].size = containers[address.name].started
            self._advance(address, node)
        elif isinstance(node, Final):
            self._close_scope(address.scope)
        else:
            self._leave(address, node, onward=fact.holds)

    def _advance(self, address: Address, node: Node) -> None:
        """Start a container's next bodies, or leave it after the last."""
        containers = self.state.scopes[address.scope].containers
        bodies, width = containers[address.name], node.max_parallel if isinstance(node, Each) else 1
        while bodies.started < bodies.size and len(bodies.running) < width:
            body = address.at(position=bodies.started if isinstance(node, Each | Loop) else None)
            bodies.started += 1
            bodies.running[body] = None
            self._open_scope(body)
        if not bodies.running:
            del containers[address.name]
            last = bodies.started - 1 if isinstance(node, Loop) else None
            self._request(address, Compute(address.at("leave", last)))

    def _close_scope(self, scope: str) -> None:
        self._drop(scope)
        if not scope:
            self._commands.append(Complete())
            return
        address = Address.of(scope)
        node = self._node(address)
        del self.state.scopes[address.scope].containers[address.name].running[scope]
        if isinstance(node, Loop):
            self._request(address, Compute(address.at("until", address.position)))
        else:
            self._advance(address, node)

    def _fail(self, address: Address, cause: Failed) -> None:
        node = self._node(address)
        if bodies := self.state.scopes[address.scope].containers.pop(address.name, None):
            for body in bodies.running:
                self._drop(body)
        policy = node.on_failure
        if isinstance(policy, Retry):
            if cause.retryable and address.attempt <= policy.retry:
                self._retry(address, node, policy)
                return
            policy = policy.then
        if policy == "skip" or (isinstance(node, Pause) and node.otherwise is not None):
            self._leave(address, node, onward=False)
        elif address.scope:
            self._fail(Address.of(address.scope), cause)
        else:
            self._drop("")
            self._commands.append(Fail(cause.id, cause.code))

    def _retry(self, failed: Address, node: Node, policy: Retry) -> None:
        address = Address(failed.scope, failed.name, failed.attempt + 1)
        doubled = min(policy.backoff_seconds * 2 ** (failed.attempt - 1), MAX_BACKOFF_SECONDS)
        if seconds := max(policy.backoff_seconds, doubled):
            self._request(address, Sleep(address.at("backoff"), seconds))
        else:
            self._begin(address, node)

    def _drop(self, scope: str) -> None:
        dropped = self.state.scopes.pop(scope)
        self._commands.extend(map(Cancel, dropped.open))
        for bodies in dropped.containers.values():
            for body in bodies.running:
                self._drop(body)
