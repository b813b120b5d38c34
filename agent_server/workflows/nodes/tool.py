"""A tool node: one call through the tool host."""

import asyncio

import msgspec

from agent_server.direct.tool_calls import ToolCaller
from agent_server.workflows.execution import Result, Task, value_of
from backstay.agent.v1.events_pb2 import ToolRequested
from backstay.errors import Code
from backstay.internal.store.v1 import log_pb2
from backstay.internal.store.v1.log_pb2 import Event, ToolCompleted
from backstay.shared.workflows.graph import ToolCall

# A direct caller needs these texts, and a run's error may not quote a tool. So they are output.
_SAID_BY_THE_TOOL = ("", Code.TOOL_FAILED, Code.TOOL_ARGUMENTS_INVALID)


async def call_tool(tools: ToolCaller, node: ToolCall, task: Task) -> Result | None:
    run, execution, arguments = task.run, task.execution, task.given["arguments"]
    if not isinstance(arguments, dict):
        raise execution.failure(Code.EXPRESSION_FAILED, "has `arguments` that are no mapping")
    if execution.has("tool_requested") and not execution.has("tool_completed"):
        await run.confirm_authority()
    else:
        task.will_call(node.tool)
        requested = ToolRequested(tool_call_id=task.id, tool_key=node.tool)
        execution.events.clear()
        await task.commit(Event(tool_requested=requested))

    # An approval is bound to these bytes, so each asking has to give the same.
    arguments_json = msgspec.json.encode(arguments, order="sorted")
    call = log_pb2.ToolCall(tool_call_id=task.id, tool_key=node.tool, arguments_json=arguments_json)
    result = await tools.call(run, call, asyncio.Lock())
    if result is None:
        return None
    event = Event(
        tool_completed=ToolCompleted(tool_call_id=task.id, tool_key=node.tool, result=result)
    )
    execution.events.append(event)
    if run.operation.is_direct_tool and result.error_code in _SAID_BY_THE_TOOL:
        run.log.add(event, hurry=False)
        error = {"code": result.error_code, "message": result.text}
        return Result({"error": error} if result.error_code else {"result": value_of(result)})
    if result.error_code:
        run.log.add(event, hurry=False)
        raise execution.failure(result.error_code, f"got no result from {node.tool}")
    return Result(value_of(result), event)
