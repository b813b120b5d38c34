"""Starts a run's children, and reads what they give back. To its parent, a child is a tool call."""

from functools import partial

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.delegation_pb2 import ReadChildRequest, ReadChildResponse
from backstay.internal.store.v1.delegation_pb2_grpc import DelegationStoreServiceStub
from backstay.internal.store.v1.log_pb2 import (
    Event,
    ToolCall,
    ToolResult,
    WaitStarted,
)
from backstay.shared.children import Order, Parent, child_request
from backstay.shared.guard import Guard
from backstay.shared.ids import id_within
from backstay.shared.inputs import DEFAULT_INPUT
from backstay.shared.release import Operation, Release, Tool
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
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


def as_parent(run: ActiveRun) -> Parent:
    lease = run.lease
    ids = lease.run_id, lease.session_id, lease.actor_id, lease.release_digest
    return Parent(*ids, run.release, run.operation, lease.delegation)


def starting(run: ActiveRun, call_id: str, step_id: str, order: Order, guard: Guard) -> Event:
    """The event that starts the child, for `run.commit_authorized`."""
    child = child_request(as_parent(run), order, guard)
    return Event(wait_started=WaitStarted(wait_id=call_id, step_id=step_id, child=child))


def told_of(refusal: BackstayError) -> ToolResult:
    """For a model that may go on without its child. Any other refusal is raised."""
    if refusal.code in _INPUT_REFUSALS:
        return ToolResult(error_code=Code.TOOL_ARGUMENTS_INVALID, text=refusal.message)
    if refusal.code not in (Code.TOOL_DENIED, Code.BUDGET_EXCEEDED):
        raise refusal
    return ToolResult(error_code=refusal.code, text=refusal.message)


def offered(run: ActiveRun, guard: Guard) -> list[Tool]:
    """Its subagents, as its model is shown them."""
    return [
        as_tool(run.release, key) for key in run.operation.subagents if _listed(run, key, guard)
    ]


def _listed(run: ActiveRun, key: str, guard: Guard) -> bool:
    return all(key in each.subagents for each in _both(run, guard)) and as_parent(run).may_start(
        key, guard
    )


def _both(run: ActiveRun, guard: Guard) -> tuple[Operation, Operation]:
    return run.operation, guard.release.operations[run.operation.key]


def as_tool(release: Release, key: str) -> Tool:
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
        order = Order(call.tool_key, call.arguments_json, uses)

        def prepare(guard: Guard) -> tuple[list[Event], None]:
            if not _listed(run, call.tool_key, guard):
                raise BackstayError(Code.TOOL_DENIED, "No such tool is available to you.")
            return [starting(run, call.tool_call_id, step_id, order, guard)], None

        try:
            await run.commit_authorized(prepare)
        except BackstayError as refusal:
            return told_of(refusal)
        return None
