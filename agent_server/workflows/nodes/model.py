"""A model node: the direct engine's loop, on a conversation of the node's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from agent_server.context.conversations import Conversation
from agent_server.context.history import History
from agent_server.context.holdings import Withheld
from agent_server.context.request import Tightened
from agent_server.context.turn import Turn
from agent_server.direct.loop import DirectEngine
from agent_server.workflows.execution import Result, Task
from backstay.agent.v1.runs_pb2 import Citation
from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import Event, RunStarted
from backstay.shared.guard import Guard
from backstay.shared.release import is_template
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Screen
from backstay.shared.workflows.graph import Model

T = TypeVar("T")


@dataclass(slots=True, kw_only=True)
class _NodeRun(ActiveRun):
    """To the loop it is a run. But its end, and its waiting, are only the node's."""

    task: Task
    result: Result | None = None

    @property
    def seconds_left(self) -> float:
        return self.task.run.seconds_left

    def step_id(self, _step: int) -> str:
        return self.task.execution.id

    def call_id(self, step: int, number: int) -> str:
        return f"{self.task.id}.{step}.{number}"

    async def commit_authorized(self, prepare: Callable[[Guard], tuple[Sequence[Event], T]]) -> T:
        def noting(guard: Guard) -> tuple[Sequence[Event], T]:
            self._require_approved()
            events, prepared = prepare(guard)
            for event in events:
                if event.HasField("tool_requested"):
                    self.task.will_call(event.tool_requested.tool_key)
            return events, prepared

        return await self.task.run.commit_authorized(noting)

    def _require_approved(self) -> None:
        """The store would fail a whole run for these. Here they fail only the node."""
        execution, failing = self.task.execution, {Code.APPROVAL_TIMED_OUT.value}
        if self.operation.on_rejection == "fail":
            failing.add(Code.APPROVAL_REJECTED)
        for event in reversed(execution.events):
            if not event.HasField("tool_completed"):
                return
            call = event.tool_completed
            if call.result.error_code in failing:
                what = f"was not approved to call {call.tool_key}"
                raise execution.failure(call.result.error_code, what)

    async def complete(
        self, *events: Event, output_json: bytes | None = None, citations: Sequence[Citation] = ()
    ) -> None:
        text = events[-1].model_responded.text
        value = {"text": text} if output_json is None else msgspec.json.decode(output_json)
        self.result, self.released = Result(value), True

    async def park(self) -> None:
        self.released = True


class _NodeTurn(Turn):
    """It keeps what it is given with the execution, from which it can be built again."""

    kept: list[Event] | None = None

    def apply(self, *events: Event) -> None:
        super().apply(*events)
        if self.kept is not None:
            self.kept += events


async def ask_model(direct: DirectEngine, node: Model, task: Task) -> Result | None:
    whole = task.run
    operation = msgspec.structs.replace(
        whole.operation,
        instructions=task.given["instructions"],
        route=node.route,
        tools=node.tools,
        output=node.output,
        max_tool_rounds=node.max_tool_rounds,
        max_images=0,
        max_output_bytes=None,
    )
    run = _NodeRun(
        whole.lease,
        whole.log,
        whole.directory,
        whole.release,
        operation,
        None,
        whole.forgetting,
        task=task,
    )
    screen = Screen.of(whole.release, whole.operation)
    while not run.released:
        screen = screen.quoting("prompt", task.quoted)
        if is_template(node.instructions):
            screen = screen.quoting("instructions", ["prompt"])
        turn = _turn(task, screen)
        if turn.open_calls:
            await run.confirm_authority()
        try:
            await direct.converse(run, Conversation(History(), turn, screen))
        except Tightened as tightened:
            screen = tightened.screen
        except Withheld:  # Any result so far may repeat it, and none can be made again.
            what = "may not be shown a source that has been withdrawn since the run got it"
            raise task.execution.failure(Code.SOURCE_WITHDRAWN, what) from None
    return run.result


def _turn(task: Task, screen: Screen) -> Turn:
    lease = task.run.lease
    started = RunStarted(
        message=task.given["prompt"],
        data_policy_json=task.started.data_policy_json,
        sensitive=task.started.sensitive,
    )
    turn = _NodeTurn(lease.run_id, lease.started_sequence, screen)
    turn.apply(Event(run_started=started), *task.execution.events)
    turn.uses += task.uses
    turn.kept = task.execution.events
    return turn
