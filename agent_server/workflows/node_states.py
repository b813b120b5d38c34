"""A graph with the state of each node, as a projection of its run's events."""

from agent_server.workflows.execution import execution_of
from backstay.agent.v1 import events_pb2
from backstay.agent.v1.workflows_pb2 import GraphNode
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.workflows.addresses import Address
from backstay.shared.workflows.graph import Container, Graph, Join, Parallel

_ENDINGS = ("run_completed", "run_failed", "run_cancelled")
_ASKINGS = ("approval_required", "tool_outcome_unknown")


class NodeStates:
    KINDS = ("node_started", "node_ended", "wait_started", "wait_ended", *_ASKINGS, *_ENDINGS)

    def __init__(self, graph: Graph) -> None:
        self._nodes: dict[str, GraphNode] = {}
        # The interpreter passes through these without an event.
        self._passed: set[str] = set()
        self._open: dict[str, set[str]] = {}  # What each open step waits for.
        self._ended = False
        self._add(graph, "")

    def take(self, event: Event) -> None:
        match kind := event.WhichOneof("kind"):
            case "node_started":
                self._open[event.node_started.step_id] = set()
                self._nodes[event.node_started.node_id].steps += event.node_started.attempt == 1
            case "node_ended":
                ending = event.node_ended.ending
                del self._open[ending.step_id]
                node = self._nodes[ending.node_id]
                node.state = ending.state
                node.ClearField("error_code")
                node.MergeFrom(GraphNode(error_code=ending.error_code or None))
            case "wait_started":
                self._waits_of(event.wait_started.wait_id).add(event.wait_started.wait_id)
            case "approval_required" | "tool_outcome_unknown":
                call_id = getattr(event, kind).tool_call_id
                self._waits_of(call_id).add(call_id)
            case "wait_ended":
                self._waits_of(event.wait_ended.wait_id).discard(event.wait_ended.wait_id)
            case _:
                self._ended = True

    def nodes(self) -> list[GraphNode]:
        """Call it once, after the last event."""
        for step_id, waits in sorted(self._open.items(), key=lambda each: not each[1]):
            state = events_pb2.NODE_STATE_WAITING if waits else events_pb2.NODE_STATE_RUNNING
            self._nodes[Address.of(step_id).node_id].state = state
        self._mark_the_passed()
        for node in self._nodes.values():
            if self._ended and node.state == events_pb2.NODE_STATE_PENDING:
                node.state = events_pb2.NODE_STATE_NOT_REACHED
        return list(self._nodes.values())

    def _add(self, graph: Graph, within: str) -> None:
        for name, node in graph.nodes.items():
            node_id = within + name
            self._nodes[node_id] = GraphNode(
                node_id=node_id,
                node_type=str(node.__struct_config__.tag),
                next=[within + each for each in node.successors],
                state=events_pb2.NODE_STATE_PENDING,
            )
            if isinstance(node, Parallel | Join):
                self._passed.add(node_id)
            elif isinstance(node, Container):
                self._nodes[node_id].body_start = f"{node_id}.{node.body.start}"
                self._add(node.body, f"{node_id}.")

    def _waits_of(self, wait_id: str) -> set[str]:
        return self._open.get(Address.of(execution_of(wait_id)).at(), set())

    def _mark_the_passed(self) -> None:
        """One was passed if a node that nothing else leads to was reached after it."""
        before: dict[str, list[str]] = {}
        for node in self._nodes.values():
            for following in node.next:
                before.setdefault(following, []).append(node.node_id)
        reached = [node for node in self._nodes.values() if node.steps]
        for node in reached:  # It grows on the way.
            match before.get(node.node_id):
                case [only] if only in self._passed:
                    self._passed.remove(only)
                    passed = self._nodes[only]
                    passed.state, passed.steps = events_pb2.NODE_STATE_COMPLETED, node.steps
                    reached.append(passed)
