"""A subagent node: another operation, as a run of its own."""

import msgspec

from agent_server.delegation import Children, starting
from agent_server.workflows.execution import Result, Task, value_of
from backstay.agent.v1.events_pb2 import ToolRequested
from backstay.internal.store.v1.log_pb2 import Event, ToolCompleted
from backstay.shared.children import Order
from backstay.shared.guard import Guard
from backstay.shared.workflows.graph import Subagent


async def delegate(children: Children, node: Subagent, task: Task) -> Result | None:
    if not task.execution.has("wait_started"):
        await _start(node, task)
    return await take_result(children, node, task, task.id)


async def take_result(children: Children, node: Subagent, task: Task, place: str) -> Result | None:
    """Of the run whose id follows from `place`, once it has ended."""
    run, execution = task.run, task.execution
    if not execution.wait_ended:
        return None
    result = await children.result(run, place)
    assert result is not None
    completed = ToolCompleted(tool_call_id=task.id, tool_key=node.operation, result=result)
    event = Event(tool_completed=completed)
    if not execution.has("tool_completed"):
        execution.events.append(event)
        if result.error_code:
            run.log.add(event, hurry=False)
    if result.error_code:
        what = f"got no result from {node.operation}. {result.text}".removesuffix(".")
        raise execution.failure(result.error_code, what)
    return Result(value_of(result), event)


async def _start(node: Subagent, task: Task) -> None:
    input_json = msgspec.json.encode(task.given["input"])
    order = Order(node.operation, input_json, task.uses, node.tools, node.budget, task.quoted)
    requested = Event(tool_requested=ToolRequested(tool_call_id=task.id, tool_key=node.operation))

    def prepare(guard: Guard) -> tuple[list[Event], list[Event]]:
        events = [requested, starting(task.run, task.id, task.execution.id, order, guard)]
        return events, events

    task.will_call(node.operation)
    task.execution.events += await task.run.commit_authorized(prepare)
