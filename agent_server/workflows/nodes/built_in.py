"""The nodes for knowledge and memory. Each is a call of a built-in tool."""

from dataclasses import replace
from functools import partial

from agent_server.direct.tool_calls import ToolCaller
from agent_server.workflows.execution import Result, Task
from agent_server.workflows.nodes.tool import call_tool
from backstay.shared.screening import Findings
from backstay.shared.tasks import patiently
from backstay.shared.workflows.graph import BuiltIn, Remember, ToolCall


async def call_built_in(tools: ToolCaller, node: BuiltIn, task: Task) -> Result | None:
    """A model's arguments come of text that was screened. These have not been, and may leave."""
    run, findings = task.run, Findings()
    screen = await patiently(partial(run.directory.judge, run.screen_under))
    screen = screen.quoting("prompt", task.quoted)
    arguments = {name: screen.text("prompt", text, findings) for name, text in task.given.items()}
    findings.raise_if_refused()
    if isinstance(node, Remember):
        arguments["kind"] = node.kind
    call = ToolCall(tool=node.tool, next=node.next)
    return await call_tool(tools, call, replace(task, given={"arguments": arguments}))
