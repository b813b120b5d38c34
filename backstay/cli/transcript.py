"""A run's events as lines for a person."""

from backstay import client
from backstay.cli.remote import printable


class Transcript:
    def __init__(self) -> None:
        self._speaking_step: str | None = None

    def show(self, event: client.Event) -> None:
        if isinstance(event, client.OutputDelta):
            if event.step_id != self._speaking_step:
                self.end_line()
                print("agent: ", end="")
            self._speaking_step = event.step_id
            print(printable(event.text), end="", flush=True)
        elif line := line_for(event):
            self.end_line()
            print(printable(line), flush=True)
        elif isinstance(event, client.RunEnded):
            self.end_line()

    def end_line(self) -> None:
        if self._speaking_step is not None:
            print(flush=True)
        self._speaking_step = None


def line_for(event: client.Event) -> str | None:
    match event:
        case client.ToolCompleted():
            return f"tool:  {event.tool_key} ({event.error_code or 'done'})"
        case client.NodeEnded():
            return f"node:  {event.step_id} ({event.error_code or event.state})"
        case client.ChildStarted():
            return f"child: {event.operation_key}, as the run {event.child_run_id}"
        case client.RunProgress():
            return f"{event.unit}: {event.done} of {event.total or '?'}"
        case client.OutputReset():
            return "(that answer was lost, and starts again)"
        case client.ApprovalRequired():
            return f"waits: for the approval {event.work_item_id}"
        case client.QuestionAsked():
            return f"waits: for an answer to {event.work_item_id}"
        case client.ToolOutcomeUnknown():
            return f"waits: for someone to settle the unknown outcome {event.work_item_id}"
        case client.ApprovalResolved():
            return f"ruled: {event.outcome}"
        case client.RunFailed():
            return f"The run failed. {event.error.code}: {event.error.message}"
        case client.RunCancelled():
            return "The run was cancelled."
    return None


def awaited_work_item(event: client.Event) -> str | None:
    waits = client.ApprovalRequired | client.QuestionAsked | client.ToolOutcomeUnknown
    return event.work_item_id if isinstance(event, waits) else None
