"""A run in AG-UI's events."""

from collections.abc import Iterator
from typing import Any

import msgspec
from ag_ui import core

from backstay.agent.v1.events_pb2 import RunEvent, ToolCompleted, ToolRequested
from backstay.agent.v1.runs_pb2 import Run
from backstay.errors import BackstayError
from backstay.shared.ids import new_id
from gateway.fronts.following import Ended, Retracted, Text, Update, Waiting
from gateway.fronts.pauses import Pause

Events = Iterator[core.BaseEvent]

_APPROVAL = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
_SETTLING = {"outcome": {"enum": ["happened", "retry", "fail"]}, "result": {}}


class Narrator:
    def __init__(self, given: core.RunAgentInput, run: Run) -> None:
        self.finished = False
        self._ids: dict[str, Any] = {"thread_id": given.thread_id, "run_id": given.run_id}
        self._run = run
        # As the client has them, since only a snapshot of all can take one back.
        self._messages = list(given.messages)
        self._speaking: core.AssistantMessage | None = None
        self._pieces: list[str] = []
        self._steps: set[str] = set()

    def start(self) -> Events:
        ours = {"runId": self._run.run_id, "sessionId": self._run.session_id}
        yield core.RunStartedEvent(
            **self._ids, protocol_version=core.PROTOCOL_VERSION, metadata={"backstay": ours}
        )

    def tell(self, update: Update) -> Events:
        match update:
            case Text(text, opens):
                yield from self._say(text, opens=opens)
            case Retracted():
                yield from self._retract()
            case Waiting(pauses) if pauses:
                interrupts = [self._interrupt(pause, update.cursor) for pause in pauses]
                outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts)
                yield from self._finish(outcome=outcome)
            case Ended(cancelled=True):
                yield from self._finish(outcome=core.RunFinishedCancelledOutcome())
            case Ended(error=BackstayError() as error):
                yield from self.fail(error)
            case Ended():
                cited = {"citations": update.citations} if update.citations else None
                yield from self._finish(result=update.output, metadata=cited, usage=_usage(update))
            case RunEvent():
                yield from self._tell_event(update)

    def fail(self, error: BackstayError) -> Events:
        self.finished = True
        yield from self._stop_speaking()
        yield core.RunErrorEvent(message=error.message, code=error.code)

    def _tell_event(self, event: RunEvent) -> Events:
        match event.WhichOneof("kind"):
            case "tool_requested":
                yield from self._call(event.tool_requested)
            case "tool_completed":
                yield from self._result(event.tool_completed)
            case "node_started" if (name := event.node_started.step_id) not in self._steps:
                self._steps.add(name)
                yield core.StepStartedEvent(step_name=name)
            case "node_ended" if (name := event.node_ended.step_id) in self._steps:
                self._steps.remove(name)
                yield core.StepFinishedEvent(step_name=name)

    def _say(self, text: str, *, opens: bool) -> Events:
        if opens or self._speaking is None:
            yield from self._stop_speaking()
            self._speaking = core.AssistantMessage(id=new_id())
            self._messages.append(self._speaking)
            yield core.TextMessageStartEvent(message_id=self._speaking.id, role="assistant")
        self._pieces.append(text)
        yield core.TextMessageContentEvent(message_id=self._speaking.id, delta=text)

    def _stop_speaking(self) -> Events:
        if message := self._speaking:
            message.content, self._speaking, self._pieces = "".join(self._pieces), None, []
            yield core.TextMessageEndEvent(message_id=message.id)

    def _retract(self) -> Events:
        self._messages = [each for each in self._messages if each is not self._speaking]
        yield from self._stop_speaking()
        yield core.MessagesSnapshotEvent(messages=self._messages)

    def _call(self, call: ToolRequested) -> Events:
        """Its arguments and its result are for the model alone."""
        yield from self._stop_speaking()
        call_id, name = call.tool_call_id, call.tool_key or "unknown"
        made = core.ToolCall(id=call_id, function=core.FunctionCall(name=name, arguments="{}"))
        self._messages.append(
            parent := core.AssistantMessage(id=f"{call_id}/call", tool_calls=[made])
        )
        yield core.ToolCallStartEvent(
            tool_call_id=call_id, tool_call_name=name, parent_message_id=parent.id
        )
        yield core.ToolCallArgsEvent(tool_call_id=call_id, delta="{}")
        yield core.ToolCallEndEvent(tool_call_id=call_id)

    def _result(self, call: ToolCompleted) -> Events:
        call_id, content = call.tool_call_id, call.error_code or "OK"
        message = core.ToolMessage(id=f"{call_id}/result", tool_call_id=call_id, content=content)
        self._messages.append(message)
        yield core.ToolCallResultEvent(message_id=message.id, tool_call_id=call_id, content=content)

    def _interrupt(self, pause: Pause, cursor: int) -> core.Interrupt:
        is_own_call = pause.tool_key and pause.run_id == self._run.run_id
        return core.Interrupt(
            id=f"{self._run.run_id}/{cursor}/{pause.work_item_id}",
            reason=pause.kind,
            message=pause.prompt,
            tool_call_id=pause.tool_call_id if is_own_call else None,
            response_schema=_response_schema(pause),
            metadata=pause.facts,
        )

    def _finish(self, **fields: Any) -> Events:
        self.finished = True
        yield from self._stop_speaking()
        for name in sorted(self._steps):
            yield core.StepFinishedEvent(step_name=name)
        yield core.RunFinishedEvent(**self._ids, **fields)


def _response_schema(pause: Pause) -> dict[str, Any] | None:
    if pause.item is None:
        return None
    fields: dict[str, Any] = _APPROVAL if pause.kind == "approval" else _SETTLING
    if pause.kind == "question":
        value = msgspec.json.decode(pause.item.schema_json)
        fields = {"outcome": {"enum": ["answered", "rejected"]}, "value": value}
    return {"type": "object", "properties": fields, "required": [next(iter(fields))]}


def _usage(ended: Ended) -> list[core.TokenUsage] | None:
    usage = ended.usage
    if not (usage.HasField("input_tokens") and usage.HasField("output_tokens")):
        return None
    return [core.TokenUsage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)]
