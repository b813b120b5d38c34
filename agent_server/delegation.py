"""Starts a run's children, and reads what they give back. To its parent, a child is a tool call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.delegation_pb2 import ReadChildRequest, ReadChildResponse
from backstay.internal.store.v1.delegation_pb2_grpc import DelegationStoreServiceStub
from backstay.internal.store.v1.log_pb2 import (
    ChildRequest,
    Delegation,
    Event,
    SourceUse,
    ToolCall,
    ToolResult,
    WaitStarted,
)
from backstay.shared.budgets import Budget, narrow
from backstay.shared.delegation import leaves_tool
from backstay.shared.guard import Guard
from backstay.shared.ids import id_within
from backstay.shared.inputs import DEFAULT_INPUT, first_event, read_input
from backstay.shared.release import Operation, Release, Tool
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Screen
from backstay.shared.tasks import patiently

# A parent meets these as if they were its own, and so does not try again. Any other failure is
# CHILD_FAILED, since a code that ends a run must not end the run above it.
_PASSED_UP = {
    Code.APPROVAL_REJECTED,
    Code.BUDGET_EXCEEDED,
    Code.BUDGET_UNMEASURABLE,
    Code.EGRESS_REFUSED,
    Code.RUN_CANCELLED,
}
_INPUT_REFUSALS = {Code.INVALID_INPUT, Code.PAYLOAD_TOO_LARGE}


@dataclass(frozen=True, slots=True)
class Order:
    """What a parent asks of one child."""

    call_id: str
    step_id: str
    operation_key: str
    input_json: bytes
    uses: Iterable[SourceUse]
    tools: Sequence[str] | None = None  # None asks for all that it may have.
    budget: Budget | None = None


def starting(run: ActiveRun, order: Order, guard: Guard) -> Event:
    """The event that starts the child, for `run.commit_authorized`."""
    key, actor_id = order.operation_key, run.lease.actor_id
    if not may_delegate(run, key, guard):
        raise BackstayError(Code.TOOL_DENIED, f"The actor {actor_id} may not run {key}.")
    pinned, parents = run.release.operations[key], _both(run, guard)
    started = first_event(pinned, read_input(order.input_json), order.input_json)
    started.uses.extend(order.uses)
    if order.budget:
        narrow(started.budget, order.budget)
    bound = (*parents, pinned, guard.release.operations[key])
    reduce(Screen.stricter, (Screen.of(guard.release, each) for each in bound)).pin(started)

    delegation = Delegation(
        ancestors=[*run.lease.delegation.ancestors, run.operation.key],
        sensitive=started.sensitive,
        data_policy_json=started.data_policy_json,
    )
    lists = [order.tools, *(each.delegated_tools for each in parents)]
    limits = [set(each) for each in lists if each is not None]
    if limits or run.lease.delegation.limits_tools:
        allowed = set(run.release.tools).intersection(*limits)
        delegation.limits_tools = True
        delegation.tools.extend(sorted(k for k in allowed if leaves_tool(run.lease.delegation, k)))
    child = ChildRequest(
        operation_key=key,
        timeout_seconds=pinned.timeout_seconds,
        started=started,
        delegation=delegation,
    )
    return Event(
        wait_started=WaitStarted(wait_id=order.call_id, step_id=order.step_id, child=child)
    )


def may_delegate(run: ActiveRun, key: str, guard: Guard) -> bool:
    """Under the current release and under the run's own."""
    current, actor_id = guard.release.operations.get(key), run.lease.actor_id
    return (
        current is not None
        and guard.allows_use(actor_id, current)
        and guard.allows_use(actor_id, run.release.operations[key])
    )


def offered(run: ActiveRun, guard: Guard) -> list[Tool]:
    """Its subagents, as its model is shown them."""
    return [
        _as_tool(run.release, key) for key in run.operation.subagents if _listed(run, key, guard)
    ]


def _listed(run: ActiveRun, key: str, guard: Guard) -> bool:
    return all(key in each.subagents for each in _both(run, guard)) and may_delegate(
        run, key, guard
    )


def _both(run: ActiveRun, guard: Guard) -> tuple[Operation, Operation]:
    return run.operation, guard.release.operations[run.operation.key]


def _as_tool(release: Release, key: str) -> Tool:
    operation = release.operations[key]
    return Tool(
        key=key,
        kind="command",
        description=operation.description or f"Hand a task to the agent {key}, and get its answer.",
        parameters=operation.input or DEFAULT_INPUT,
        permission=operation.permission,
    )


class Children:
    def __init__(self, store: Peer) -> None:
        stub = DelegationStoreServiceStub(store.channel)
        self._read_child = partial(store.call, stub.ReadChild, repeatable=True)

    async def result(self, run: ActiveRun, call_id: str) -> ToolResult | None:
        """None while it runs. Raises NOT_FOUND if it has not been started."""
        request = ReadChildRequest(run_id=id_within(run.lease.run_id, call_id))
        child: ReadChildResponse = await patiently(partial(self._read_child, request))
        if not child.HasField("result"):
            return None
        result = child.result
        if not result.HasField("error"):
            text, sources = result.output_json.decode(), result.citations
            for source in sources:
                source.cited = False  # That is for the parent's answer to say.
            return ToolResult(text=text, is_json=True, sources=sources, uses=child.uses)
        code = result.error.code
        text = f"The run {result.run_id} ended with {code}."
        if child.ran_commands:
            text += " It had started commands, which may have taken effect."
        return ToolResult(error_code=code if code in _PASSED_UP else Code.CHILD_FAILED, text=text)

    async def call(self, run: ActiveRun, call: ToolCall, step_id: str) -> ToolResult | None:
        """For a model, which is told of a refusal and may go on without the child."""
        try:
            return await self.result(run, call.tool_call_id)
        except BackstayError as error:
            if error.code != Code.NOT_FOUND:
                raise
        live = await patiently(partial(run.forgetting.read_session, run.lease.session_id))
        uses = [each.use for each in live.sources]
        order = Order(call.tool_call_id, step_id, call.tool_key, call.arguments_json, uses)

        def prepare(guard: Guard) -> tuple[list[Event], None]:
            if not _listed(run, call.tool_key, guard):
                raise BackstayError(Code.TOOL_DENIED, "No such tool is available to you.")
            return [starting(run, order, guard)], None

        try:
            await run.commit_authorized(prepare)
        except BackstayError as refusal:
            if refusal.code in _INPUT_REFUSALS:
                return ToolResult(error_code=Code.TOOL_ARGUMENTS_INVALID, text=refusal.message)
            if refusal.code not in (Code.TOOL_DENIED, Code.BUDGET_EXCEEDED):
                raise
            return ToolResult(error_code=refusal.code, text=refusal.message)
        return None
