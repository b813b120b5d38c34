"""The nodes that wait: for an approval, an answer, a time or a signal."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec

from agent_server.workflows.execution import Result, Task
from backstay.agent.v1.events_pb2 import WORK_ITEM_OUTCOME_REJECTED, WORK_ITEM_OUTCOME_TIMED_OUT
from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import (
    ApprovalTerms,
    CommandCall,
    Event,
    NodeAsk,
    WaitEnded,
    WaitStarted,
)
from backstay.shared.limits import MAX_WAIT_SECONDS
from backstay.shared.schemas import compiled
from backstay.shared.workflows.addresses import Address
from backstay.shared.workflows.graph import Approval, Input, Wait
from backstay.shared.workflows.messages import Sleep


async def ask_approval(node: Approval, task: Task) -> Result | None:
    ended = await _ask(node, task, b"", node.allow_self, Code.APPROVAL_TIMED_OUT)
    return ended and Result({"decidedBy": ended.decided_by})


async def ask_question(node: Input, task: Task) -> Result | None:
    schema_json = msgspec.json.encode(node.result_schema)
    ended = await _ask(node, task, schema_json, True, Code.WAIT_TIMED_OUT)
    return ended and Result(msgspec.json.decode(ended.text))


async def wait(node: Wait, task: Task) -> Result | None:
    execution = task.execution
    seconds = node.timeout_seconds if node.signal else _seconds(task)
    ended = await _wait(task, WaitStarted(signal=node.signal or ""), seconds)
    if ended is None:
        return None
    if not node.signal:
        return Result({})
    if ended.outcome == WORK_ITEM_OUTCOME_TIMED_OUT:
        raise execution.failure(Code.WAIT_TIMED_OUT, f"did not get `{node.signal}` in time")
    value = msgspec.json.decode(execution.signal_json)
    if node.output and (mismatch := compiled(node.output).mismatch(value)):
        raise execution.failure(Code.INVALID_INPUT, f"got a value that does not fit: {mismatch}")
    return Result(value)


async def back_off(sleep: Sleep, task: Task) -> Result | None:
    return await _wait(task, WaitStarted(), sleep.seconds) and Result(None)


async def _ask(
    node: Approval | Input, task: Task, schema_json: bytes, allow_self: bool, if_late: Code
) -> WaitEnded | None:
    execution, seconds = task.execution, min(node.timeout_seconds, MAX_WAIT_SECONDS)
    ask = CommandCall(
        arguments_json=b"{}",
        approval=ApprovalTerms(roles=node.roles, timeout_seconds=seconds, allow_self=allow_self),
        node=NodeAsk(
            node_id=Address.of(execution.id).node_id,
            step_id=execution.id,
            prompt=task.given["prompt"],
            schema_json=schema_json,
        ),
    )
    ended = await _wait(task, WaitStarted(ask=ask), seconds)
    if ended and ended.outcome == WORK_ITEM_OUTCOME_REJECTED:
        raise execution.failure(Code.APPROVAL_REJECTED, "was rejected")
    if ended and ended.outcome == WORK_ITEM_OUTCOME_TIMED_OUT:
        raise execution.failure(if_late, "was not decided in time")
    return ended


async def _wait(task: Task, started: WaitStarted, seconds: float | None) -> WaitEnded | None:
    execution = task.execution
    if not execution.has("wait_started"):
        started.wait_id, started.step_id = task.id, Address.of(execution.id).at()
        if seconds is not None:
            started.seconds = max(0, min(seconds, MAX_WAIT_SECONDS))
        await task.commit(Event(wait_started=started))
    return execution.wait_ended


def _seconds(task: Task) -> float:
    seconds: float | None = task.given["seconds"]
    if seconds is None:
        try:
            until = msgspec.convert(task.given["until"], Annotated[datetime, msgspec.Meta(tz=True)])
        except msgspec.ValidationError:
            what = "has an `until` that is no RFC 3339 time with a zone"
            raise task.execution.failure(Code.EXPRESSION_FAILED, what) from None
        seconds = (until - datetime.now(UTC)).total_seconds()
    if seconds > MAX_WAIT_SECONDS:
        what = f"would wait for over {MAX_WAIT_SECONDS:,} seconds"
        raise task.execution.failure(Code.WORKFLOW_LIMIT_EXCEEDED, what)
    return seconds
