"""WorkflowService."""

import re

import msgspec

from agent_server.workflows.node_states import NodeStates
from backstay.agent.v1 import workflows_pb2 as messages
from backstay.agent.v1.runs_pb2 import Run
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Change, Signal
from backstay.internal.store.v1.log_pb2 import SignalReceived
from backstay.shared.audit import Auditor, action
from backstay.shared.directory import Directory
from backstay.shared.guard import READ_RUNS, SIGNAL_RUNS, Actor, Guard
from backstay.shared.json_input import parse_json
from backstay.shared.limits import MAX_REQUEST_BYTES
from backstay.shared.paging import bad_cursor, checked_limit
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_api.runs import RunServicer, require_idempotency_key
from backstay.shared.run_events import RunEvents
from backstay.shared.schemas import compiled
from backstay.shared.store.commits import CommitStream
from backstay.shared.workflows.graph import Graph, Wait


class WorkflowServicer:
    def __init__(
        self, store: Peer, commits: CommitStream, directory: Directory, runs: RunServicer
    ) -> None:
        self._commits = commits
        self._directory = directory
        self._runs = runs
        self._events = RunEvents(store, patient=False)
        self._auditor = Auditor(store)

    async def get_run_graph(
        self, request: messages.GetRunGraphRequest, caller: Actor
    ) -> messages.GetRunGraphResponse:
        found = await self._runs.read(request.run_id, caller, READ_RUNS)
        run, limit = found.run, checked_limit(request, default=100)
        if not re.fullmatch("[0-9]{0,9}", request.cursor):
            raise bad_cursor()
        graph, first = await self._graph(run), int(request.cursor or 0)
        states = NodeStates(graph)
        sequence = await self._events.read(run.run_id, states.KINDS, states.take)
        nodes = states.nodes()
        if caller.id != found.actor_id:
            read = action(caller, "graph.read", run.operation_key, run_id=run.run_id)
            await self._auditor.record(read)
        return messages.GetRunGraphResponse(
            run=run,
            start=graph.start,
            nodes=nodes[first : first + limit],
            sequence=sequence,
            next_cursor=str(first + limit) if first + limit < len(nodes) else None,
        )

    async def signal_run(
        self, request: messages.SignalRunRequest, caller: Actor
    ) -> messages.SignalRunResponse:
        found = await self._runs.read(request.run_id, caller, SIGNAL_RUNS)
        if request.HasField("idempotency_key"):
            require_idempotency_key(request.idempotency_key)
        value_json = _checked_value(await self._graph(found.run), request)
        signal = Signal(
            actor_id=caller.id,
            idempotency_key=request.idempotency_key,
            received=SignalReceived(name=request.name, value_json=value_json),
        )

        def sending(guard: Guard) -> Change:
            guard.require_run(caller, found.tenant, found.actor_id, SIGNAL_RUNS)
            return Change(
                session_id=found.run.session_id,
                run_id=found.run.run_id,
                directory_revision=guard.revision,
                signal=signal,
            )

        outcome = await self._directory.judge_and_commit(sending, self._commits.commit)
        return messages.SignalRunResponse(run=outcome.run)

    async def _graph(self, run: Run) -> Graph:
        release = await self._directory.release(run.release_digest)
        graph = release.operations[run.operation_key].workflow
        if graph is None:
            raise BackstayError(Code.INVALID_INPUT, f"{run.operation_key} is not a workflow.")
        return graph


def _checked_value(graph: Graph, request: messages.SignalRunRequest) -> bytes:
    waits = [node for node in graph.all_nodes() if isinstance(node, Wait) and node.signal]
    named = [node for node in waits if node.signal == request.name]
    if not named:
        known = ", ".join(sorted({str(node.signal) for node in waits})) or "none"
        raise BackstayError(Code.INVALID_INPUT, f"The workflow's signals are: {known}.")
    if len(request.value_json) > MAX_REQUEST_BYTES:
        message = f"The value is over {MAX_REQUEST_BYTES:,} bytes."
        raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
    value = parse_json(request.value_json or b"null", "The value")
    mismatches = [compiled(node.result_schema).mismatch(value) for node in named]
    if all(mismatches):
        message = f"The value does not fit the signal: {mismatches[0]}."
        raise BackstayError(Code.INVALID_INPUT, message)
    return msgspec.json.encode(value, order="sorted")
