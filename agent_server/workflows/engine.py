"""The engine of operations that are workflows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from agent_server.direct.citations import citations
from agent_server.direct.loop import DirectEngine
from agent_server.direct.tool_calls import ToolCaller
from agent_server.workflows.driver import Driver
from agent_server.workflows.execution import Executor
from agent_server.workflows.nodes import pauses
from agent_server.workflows.nodes.artifact import ArtifactWriter
from agent_server.workflows.nodes.built_in import call_built_in
from agent_server.workflows.nodes.compact import compact
from agent_server.workflows.nodes.job import submit_job
from agent_server.workflows.nodes.model import ask_model
from agent_server.workflows.nodes.subagent import delegate
from agent_server.workflows.nodes.tool import call_tool
from agent_server.workflows.parked import Parked
from agent_server.workflows.progress import Progress
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event, ModelResponded, RunCompleted
from backstay.shared.asking.attempts import size_limit
from backstay.shared.jobs import Jobs
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.schemas import compiled
from backstay.shared.workflows import graph
from backstay.shared.workflows.messages import Fail, Sleep
from backstay.statuses import from_message


class WorkflowEngine:
    def __init__(
        self,
        store: Peer,
        direct: DirectEngine,
        tools: ToolCaller,
        max_artifact_bytes: int,
        jobs: Jobs,
    ) -> None:
        self._events = RunEvents(store, patient=True)
        self._parked = Parked(self._events)
        self._executors: dict[type, Executor] = {
            graph.Model: partial(ask_model, direct),
            graph.ToolCall: partial(call_tool, tools),
            graph.Subagent: partial(delegate, tools.children),
            graph.Job: partial(submit_job, jobs, tools.children),
            graph.Approval: pauses.ask_approval,
            graph.Input: pauses.ask_question,
            graph.Wait: pauses.wait,
            graph.Artifact: ArtifactWriter(store, max_artifact_bytes).write,
            graph.Retrieve: partial(call_built_in, tools),
            graph.Recall: partial(call_built_in, tools),
            graph.Remember: partial(call_built_in, tools),
            graph.Compact: partial(compact, direct.compactor, direct.conversations),
            Sleep: pauses.back_off,
        }

    async def execute(self, run: ActiveRun, driver: Callable[..., Driver] = Driver) -> None:
        assert run.operation.workflow is not None
        progress = Progress(run.operation.workflow)
        if run.started is None:
            progress = await self._parked.catch_up(run, progress)
        else:
            progress.take(Event(run_started=run.started))
        await driver(run, progress, self._executors, self._events).drive()
        if isinstance(progress.ending, Fail):
            raise from_message(progress.last_error)
        if progress.ending:
            await _complete(run, progress)
        else:
            self._parked.keep(run, progress)


async def _complete(run: ActiveRun, progress: Progress) -> None:
    output: Any = progress.values.output
    if run.operation.output and (mismatch := compiled(run.operation.output).mismatch(output)):
        message = f"The workflow's output does not fit the output schema: {mismatch}."
        raise BackstayError(Code.OUTPUT_VALIDATION_FAILED, message)
    output_json = msgspec.json.encode(output)
    is_text = isinstance(output, dict) and output.keys() == {"text"} and output["text"]
    is_text = is_text and isinstance(output["text"], str)
    text = output["text"] if is_text else output_json.decode()
    size_limit(run.operation)(text)
    completed = RunCompleted(
        output_json=None if is_text else output_json,
        citations=citations(progress.sources.values(), text),
    )
    # To history and to a chat, the whole workflow is this one answer.
    kept_back = not run.operation.output_may_leave
    responded = ModelResponded(step_id="output", text=text, for_callers_only=kept_back)
    answer = Event(model_responded=responded)
    await run.commit_authorized(lambda _: ([answer, Event(run_completed=completed)], None))
    run.released = True
