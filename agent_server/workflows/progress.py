"""Where a workflow stands, as a fold of its events. A live run and a replay build the same one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from agent_server.workflows.execution import Execution, execution_of, value_of
from backstay.agent.v1.events_pb2 import Error
from backstay.agent.v1.runs_pb2 import Citation
from backstay.internal.store.v1.log_pb2 import Event, NodeEnded, RunStarted, SourceUse, WaitEnded
from backstay.shared.release import Release
from backstay.shared.screening import Field
from backstay.shared.sources import require_input, uses_in
from backstay.shared.workflows.addresses import Address, node_at
from backstay.shared.workflows.graph import Each, Graph, Job, Model, Node, Retry, Subagent, Work
from backstay.shared.workflows.interpreter import Interpreter
from backstay.shared.workflows.kinds import fields_of_kind
from backstay.shared.workflows.messages import Command, Complete, Done, Fact, Fail, Failed, Sleep
from backstay.shared.workflows.values import Values

NEWS = ("wait_ended", "signal_received")
REPLAYED = (
    *NEWS,
    *("run_started", "node_started", "node_advanced", "node_ended", "wait_started"),
    *("tool_requested", "tool_completed", "reasoning_kept", "within_node"),
)
_BYTES_PER_EVENT = 200


class Progress:
    started: RunStarted
    values: Values

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.interpreter = Interpreter(graph)
        self.ending: Complete | Fail | None = None
        self.last_error = Error()
        self.open_steps: dict[str, None] = {}
        self.executions: dict[str, Execution] = {}
        self.sources: dict[bytes, Citation] = {}
        self.uses: dict[bytes, SourceUse] = {}
        self.size = _BYTES_PER_EVENT  # Roughly, in memory.
        self._signals: dict[int, bytes] = {}
        self._speaker = ""
        # By the slot of each node that may be retried: the tools called within it, and whether
        # a retry could give the call another idempotency key.
        self._calls: defaultdict[str, set[tuple[str, bool]]] = defaultdict(set)
        # Likewise, by their executions: its children, but for those that ended without a command.
        self._children: defaultdict[str, dict[str, Subagent]] = defaultdict(dict)
        self._acted: set[str] = set()  # The slots in which a child has had a side effect.
        self._result_kinds: set[Field] = set()

    def take(self, event: Event) -> list[Command]:
        """Gives what the interpreter asks for because of it."""
        self.size += _BYTES_PER_EVENT + 2 * event.ByteSize()
        match kind := event.WhichOneof("kind"):
            case "run_started":
                self._start(event.run_started)
                return self.interpreter.start()
            case "node_started":
                self.open_steps[event.node_started.step_id] = None
            case "node_advanced":
                return self._settle(event.node_advanced)
            case "node_ended":
                self.open_steps.pop(event.node_ended.ending.step_id, None)
                return self._settle(event.node_ended)
            case "signal_received":
                self._signals[event.sequence] = event.signal_received.value_json
            case "wait_ended":
                ended = event.wait_ended
                self._child_ended(ended)
                signal_json = self._signals.pop(ended.signal_sequence, b"")
                if execution := self.executions.get(execution_of(ended.wait_id)):
                    execution.wait_ended, execution.signal_json = ended, signal_json
                    execution.news = event.sequence
            case "wait_started":
                self.execution(execution_of(event.wait_started.wait_id)).events.append(event)
            case "tool_requested" | "tool_completed":
                owner = execution_of(getattr(event, kind).tool_call_id)
                if kind == "tool_requested":
                    self.note_call(owner, event.tool_requested.tool_key)
                self.execution(owner).events.append(event)
            case "reasoning_kept":
                self.execution(event.reasoning_kept.step_id).events.append(event)
            case "within_node":  # A correction comes straight after the answer that it is about.
                self._speaker = event.within_node.model_responded.step_id or self._speaker
                self.execution(self._speaker).events.append(event.within_node)
        return []

    @property
    def holds_sources(self) -> bool:
        events = (event for each in self.executions.values() for event in each.events)
        return bool(self.uses) or any(map(uses_in, events))

    def execution(self, execution_id: str) -> Execution:
        if execution_id not in self.executions:
            self.executions[execution_id] = Execution(execution_id)
        return self.executions[execution_id]

    def is_pending(self, address: Address, execution_id: str) -> bool:
        scope = self.interpreter.state.scopes.get(address.scope)
        return scope is not None and execution_id in scope.open

    def abandoned_steps(self) -> list[str]:
        """The open ones that the interpreter has given up, inner ones first."""
        interpreter = self.interpreter
        ids = [*(each.id for each in interpreter.pending()), *interpreter.state.scopes]
        alive = {Address.of(each).at() for each in ids if each}
        return [step for step in reversed(self.open_steps) if step not in alive]

    def quoted_by(self, node: Node | Sleep, execution_id: str) -> tuple[Field, ...]:
        """The kinds of result that it may send. In a body, any variable may hold one."""
        if not (isinstance(node, Work) and node.sends):
            return ()
        fields = fields_of_kind(type(node), "template", "expression")
        reads = any("nodes" in str(getattr(node, each)) for each in fields)
        return tuple(self._result_kinds) if reads or Address.of(execution_id).scope else ()

    def note_call(self, execution_id: str, tool_key: str) -> None:
        node = node_at(self.graph, execution_id)
        key_may_change = isinstance(node, Model)
        for address in lineage(execution_id):
            around = node_at(self.graph, address.slot)
            if isinstance(around.on_failure, Retry):
                if isinstance(node, Subagent):
                    self._children[address.slot][execution_id] = node
                else:
                    self._calls[address.slot].add((tool_key, key_may_change))
            # A key goes by an item's place, and a retry further out may list the items anew.
            key_may_change |= isinstance(around, Each)

    def has_children(self, address: Address) -> bool:
        return bool(self._children.get(address.slot))

    def may_repeat(self, address: Address, releases: Sequence[Release]) -> bool:
        """A tool node gives an idempotent command the same key again. A model would not."""
        if address.slot in self._acted:
            return False
        children = self._children.get(address.slot, {}).values()
        return not any(_may_act(each, releases) for each in children) and all(
            tool.kind == "query" or (tool.idempotent and not key_may_change)
            for release in releases
            for key, key_may_change in self._calls.get(address.slot, ())
            if (tool := release.tools.get(key))
        )

    def _child_ended(self, ended: WaitEnded) -> None:
        """A child without commands may still submit a job. A job node finds its own again."""
        if not self._children:
            return
        owner = execution_of(ended.wait_id)
        for address in lineage(owner):
            children = self._children.get(address.slot, {})
            if not ended.child_ran_commands:
                children.pop(owner, None)
            elif owner in children and not isinstance(children[owner], Job):
                self._acted.add(address.slot)

    def _start(self, started: RunStarted) -> None:
        require_input(started)
        self.uses.update((each.SerializeToString(), each) for each in started.uses)
        given: Any = {"message": started.message}
        sendable = given
        if started.input_json:
            given = msgspec.json.decode(started.input_json)
            sendable = msgspec.json.decode(started.message)
        self.started, self.values = started, Values(self.graph, given, sendable)

    def _settle(self, ended: NodeEnded) -> list[Command]:
        execution_id = ended.execution
        execution = self.executions.pop(execution_id or ended.ending.step_id, None)
        events = execution.events if execution else ()
        results = [each.tool_completed.result for each in events if each.HasField("tool_completed")]
        for result in results:
            self.size += 2 * result.ByteSize()
            self.uses.update((each.SerializeToString(), each) for each in result.uses)
            self.sources.update((each.SerializeToString(), each) for each in result.sources)
        if not execution_id:
            return []
        if ended.HasField("error"):
            self.last_error = ended.error
        else:
            own = ended.output_json
            value = msgspec.json.decode(own) if own else value_of(results[-1])
            self.values.record(execution_id, value)
            if not own:
                self._result_kinds.add("tool_results")
            elif isinstance(node_at(self.graph, execution_id), Model):
                self._result_kinds.add("earlier_output")
        commands = self.interpreter.apply(fact_of(ended))
        if commands and isinstance(last := commands[-1], Complete | Fail):
            self.ending = last
        return commands


def _may_act(node: Subagent, releases: Sequence[Release]) -> bool:
    """Another child would give any command a new key, so none of its commands is idempotent."""
    for release in releases:
        if (operation := release.operations.get(node.operation)) is None:
            continue
        keys = release.tools if operation.delegates else operation.tools
        allowed = (key for key in keys if node.tools is None or key in node.tools)
        if any(release.tools[key].kind != "query" for key in allowed):
            return True
    return False


def fact_of(ended: NodeEnded) -> Fact:
    if ended.HasField("error"):
        return Failed(ended.execution, ended.error.code, ended.may_retry)
    return Done(ended.execution, ended.holds, ended.size)


def lineage(execution_id: str) -> Iterator[Address]:
    """Its own address, and then those of the bodies that it is within."""
    while execution_id:
        yield (address := Address.of(execution_id))
        execution_id = address.scope
