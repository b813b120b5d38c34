"""What happens in a run: one class for each kind in `events.proto`."""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from backstay.agent.v1 import events_pb2
from backstay.client.mirrors import convert, mirrors
from backstay.client.records import ErrorDetail, NodeState, Usage, WorkItemOutcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One thing that happened in a run. `sequence` rises strictly and may have gaps."""

    type: ClassVar[str]
    run_id: str
    sequence: int


@mirrors(events_pb2.RunStarted)
class RunStarted(Event):
    """The run got its turn in the session."""

    type = "run.started"


@mirrors(events_pb2.RunResumed)
class RunResumed(Event):
    """Another process took the run over."""

    type = "run.resumed"


@mirrors(events_pb2.SteerReceived)
class SteerReceived(Event):
    """The run's owner added a message to the turn."""

    type = "steer.received"


@mirrors(events_pb2.SteerDelivered)
class SteerDelivered(Event):
    """The oldest message that was waiting is now in the turn."""

    type = "steer.delivered"


@mirrors(events_pb2.OutputDelta)
class OutputDelta(Event):
    """Text from the model."""

    type = "output.delta"
    step_id: str
    text: str


@mirrors(events_pb2.OutputReset)
class OutputReset(Event):
    """Drop the step's text so far: it is not part of the answer."""

    type = "output.reset"
    step_id: str


@mirrors(events_pb2.ToolRequested)
class ToolRequested(Event):
    """The model asked for a tool."""

    type = "tool.requested"
    tool_call_id: str
    tool_key: str


@mirrors(events_pb2.ToolCompleted)
class ToolCompleted(Event):
    """A tool call was closed. `error_code` is None if it gave a result."""

    type = "tool.completed"
    tool_call_id: str
    tool_key: str
    error_code: str | None


@mirrors(events_pb2.ApprovalRequired)
class ApprovalRequired(Event):
    """A command, or the step of a node, waits for a person to decide the work item."""

    type = "approval.required"
    work_item_id: str
    tool_call_id: str
    step_id: str | None = None


@mirrors(events_pb2.ApprovalResolved)
class ApprovalResolved(Event):
    """The approval was given or rejected, or lapsed."""

    type = "approval.resolved"
    work_item_id: str
    tool_call_id: str
    outcome: WorkItemOutcome


@mirrors(events_pb2.ToolOutcomeUnknown)
class ToolOutcomeUnknown(Event):
    """A command may or may not have taken effect. The run waits for the work item."""

    type = "tool.outcome-unknown"
    work_item_id: str
    tool_call_id: str


@mirrors(events_pb2.NodeStarted)
class NodeStarted(Event):
    """A workflow has reached a node, or tries it again."""

    type = "node.started"
    node_id: str
    step_id: str
    attempt: int


@mirrors(events_pb2.NodeWaiting)
class NodeWaiting(Event):
    """A step waits for a time, a signal or a person."""

    type = "node.waiting"
    step_id: str
    signal: str | None
    until: datetime | None


@mirrors(events_pb2.NodeEnded)
class NodeEnded(Event):
    """A step has completed, failed or been cancelled."""

    type = "node.ended"
    node_id: str
    step_id: str
    state: NodeState
    error_code: str | None


@mirrors(events_pb2.QuestionAsked)
class QuestionAsked(Event):
    """A node waits for a person to answer the work item."""

    type = "question.asked"
    work_item_id: str
    step_id: str


@mirrors(events_pb2.SignalReceived)
class SignalReceived(Event):
    """A signal was sent to the run."""

    type = "signal.received"
    name: str


@mirrors(events_pb2.ChildStarted)
class ChildStarted(Event):
    """The run has delegated to another."""

    type = "child.started"
    child_run_id: str
    operation_key: str
    step_id: str


@mirrors(events_pb2.ChildEnded)
class ChildEnded(Event):
    """`error_code` is None if the child completed."""

    type = "child.ended"
    child_run_id: str
    error_code: str | None


@mirrors(events_pb2.RunProgress)
class RunProgress(Event):
    """How far a run over a document or a recording has come."""

    type = "run.progress"
    unit: str
    done: int
    total: int | None


@mirrors(events_pb2.UsageReported)
class UsageReported(Event):
    """What one model attempt used."""

    type = "usage.reported"
    step_id: str
    usage: Usage


@dataclass(frozen=True, slots=True)
class RunEnded(Event):
    """The base of the terminal events. Every run has exactly one, as its last."""


@mirrors(events_pb2.RunCompleted)
class RunCompleted(RunEnded):
    """The run has an output, which `result()` gives."""

    type = "run.completed"


@mirrors(events_pb2.RunFailed)
class RunFailed(RunEnded):
    """`unfinished_commands` holds the tool call ids of commands that were still running."""

    type = "run.failed"
    error: ErrorDetail
    unfinished_commands: tuple[str, ...]


@mirrors(events_pb2.RunCancelled)
class RunCancelled(RunEnded):
    """`unfinished_commands` is as in `RunFailed`."""

    type = "run.cancelled"
    reason: str | None
    unfinished_commands: tuple[str, ...]


def read_event(message: events_pb2.RunEvent) -> Event | None:
    """None for a kind that is newer than this client."""
    kind = message.WhichOneof("kind")
    if kind is None:
        return None
    event: Event = convert(getattr(message, kind), run_id=message.run_id, sequence=message.sequence)
    return event
