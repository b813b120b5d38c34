"""A compact node. It is recorded as a tool call, whose result holds the summary and its sources.

So a source that is forgotten takes the summary with it, just as it does any tool's result.
"""

from dataclasses import replace
from functools import partial

import msgspec

from agent_server.context.cases import withhold_other_cases
from agent_server.context.conversations import Conversations
from agent_server.context.holdings import Withheld
from agent_server.context.request import Tightened
from agent_server.context.withholding import withhold_the_forgotten
from agent_server.direct.compaction import Compactor
from agent_server.workflows.execution import Result, Task, value_of
from backstay.agent.v1.events_pb2 import ToolRequested
from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import Event, ToolCompleted, ToolResult
from backstay.shared.screening import Screen
from backstay.shared.tasks import patiently
from backstay.shared.workflows.graph import Compact

_KEY = "system.compact"


async def compact(
    compactor: Compactor, conversations: Conversations, node: Compact, task: Task
) -> Result:
    result = await _summary(compactor, conversations, node, task)
    if not task.execution.has("tool_requested"):
        await task.commit(Event(tool_requested=ToolRequested(tool_call_id=task.id, tool_key=_KEY)))
    event = Event(tool_completed=ToolCompleted(tool_call_id=task.id, tool_key=_KEY, result=result))
    task.execution.events.append(event)
    return Result(value_of(result), event)


async def _summary(
    compactor: Compactor, conversations: Conversations, node: Compact, task: Task
) -> ToolResult:
    """After a crash it finds the summary in the log, with nothing left to add."""
    operation = msgspec.structs.replace(task.run.operation, route=node.route)
    run = replace(task.run, operation=operation)
    screen = Screen.of(run.release, operation)
    while True:
        try:
            conversation = await conversations.of(run, screen)
            await withhold_the_forgotten(run, conversation)
            await withhold_other_cases(run, conversation)
            await compactor.extend(run, conversation)
            # It may repeat anything that the session has used, so none of that may have gone since.
            live = await patiently(partial(run.forgetting.live_sources, run.lease.session_id))
            await withhold_the_forgotten(run, conversation)
        except Tightened as tightened:
            screen = tightened.screen
        except Withheld:
            if any(task.uses):  # The run's own results have been withheld with it.
                what = "found that a source of the session has been withdrawn"
                raise task.execution.failure(Code.SOURCE_WITHDRAWN, what) from None
        else:
            summary = conversation.history.summary
            text = msgspec.json.encode({"text": summary.text if summary else ""}).decode()
            uses = [each.use for each in live if summary]
            return ToolResult(text=text, is_json=True, uses=uses)
        run.started = None
