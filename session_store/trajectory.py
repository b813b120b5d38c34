"""A run's log as steps. Each field is copied by name, so a new payload cannot get in unasked."""

from backstay.agent.v1 import trajectories_pb2 as messages
from backstay.agent.v1.trajectories_pb2 import TrajectoryStep as Step
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.paging import checked_limit, checked_sequence_cursor
from backstay.shared.storage.database import Database
from session_store.ledger.records import Run
from session_store.log import ALL_KINDS, Log

# The events that begin a step.
_KINDS = {
    "run_started": messages.TRAJECTORY_STEP_KIND_RUN_STARTED,
    "run_resumed": messages.TRAJECTORY_STEP_KIND_RUN_RESUMED,
    "model_requested": messages.TRAJECTORY_STEP_KIND_MODEL_ATTEMPT,
    "answer_rejected": messages.TRAJECTORY_STEP_KIND_ANSWER_REJECTED,
    "tool_requested": messages.TRAJECTORY_STEP_KIND_TOOL_CALL,
    "approval_required": messages.TRAJECTORY_STEP_KIND_APPROVAL,
    "tool_outcome_unknown": messages.TRAJECTORY_STEP_KIND_UNKNOWN_OUTCOME,
    "node_started": messages.TRAJECTORY_STEP_KIND_NODE,
    "question_asked": messages.TRAJECTORY_STEP_KIND_QUESTION,
    "signal_received": messages.TRAJECTORY_STEP_KIND_SIGNAL,
    "child_started": messages.TRAJECTORY_STEP_KIND_CHILD,
    "run_completed": messages.TRAJECTORY_STEP_KIND_RUN_COMPLETED,
    "run_failed": messages.TRAJECTORY_STEP_KIND_RUN_FAILED,
    "run_cancelled": messages.TRAJECTORY_STEP_KIND_RUN_CANCELLED,
}
_UNUSED = ALL_KINDS - {
    *_KINDS,
    "model_failed",
    "usage_reported",
    "tool_completed",
    "approval_resolved",
    "node_ended",
    "child_ended",
}

_TIMES = """
SELECT sequence, created_at FROM session_store.events WHERE session_id = $1 AND sequence = ANY($2)
"""


class _Page:
    """The first steps that begin in some events, each with its end."""

    def __init__(self, run: Run, limit: int) -> None:
        self.steps: list[Step] = []
        self.more = False
        self.ends: dict[int, int] = {}  # Sequences, by those of their steps.
        self.open: dict[str, Step] = {}  # By the id of a step, a tool call or a work item.
        self._run = run
        self._limit = limit

    def take(self, event: Event) -> None:
        kind = event.WhichOneof("kind")
        if kind not in _KINDS:
            self._continue(event, kind)
        elif len(self.steps) == self._limit:
            self.more = True
        else:
            self.steps.append(step := Step(sequence=event.sequence, kind=_KINDS[kind]))
            if key := self._begin(step, event, kind):
                self.open[key] = step
            else:
                self.ends[step.sequence] = step.sequence

    def _begin(self, step: Step, event: Event, kind: str) -> str | None:
        """Gives the id by which a later event ends it, if it takes time."""
        match kind:
            case "run_started":
                step.release_digest = self._run.release_digest
                step.input_modalities.append("text")
                if images := len(event.run_started.image_ids):
                    step.input_modalities.append("image")
                    step.artifacts = images
            case "model_requested":
                egress = event.model_requested.egress
                step.deployment, step.model = egress.deployment, egress.model
                step.step_id, step.redactions = event.model_requested.step_id, egress.redactions
                return step.step_id
            case "tool_requested":
                step.tool_call_id = event.tool_requested.tool_call_id
                step.tool_key = event.tool_requested.tool_key
                return step.tool_call_id
            case "approval_required" | "tool_outcome_unknown":
                item = getattr(event, kind)
                step.tool_call_id, step.work_item_id = item.tool_call_id, item.work_item_id
                return step.work_item_id if kind == "approval_required" else None
            case "node_started":
                node = event.node_started
                step.node_id, step.step_id, step.attempt = node.node_id, node.step_id, node.attempt
                return f"node {node.step_id}"
            case "question_asked":
                step.work_item_id = event.question_asked.work_item_id
                step.step_id = event.question_asked.step_id
            case "child_started":
                child = event.child_started
                step.child_run_id, step.operation_key = child.child_run_id, child.operation_key
                step.step_id = child.step_id
                return step.child_run_id
            case "run_failed":
                step.error_code = event.run_failed.error.code
        return None

    def _continue(self, event: Event, kind: str | None) -> None:
        match kind:
            case "model_failed" if step := self.open.get(event.model_failed.step_id):
                step.error_code = event.model_failed.code
            case "usage_reported" if step := self._end(event.usage_reported.step_id, event):
                step.usage.CopyFrom(event.usage_reported.usage)
            case "tool_completed" if step := self._end(event.tool_completed.tool_call_id, event):
                if code := event.tool_completed.result.error_code:
                    step.error_code = code
            case "node_ended":
                ending = event.node_ended.ending
                if step := self._end(f"node {ending.step_id}", event):
                    step.state = ending.state
                    if ending.error_code:
                        step.error_code = ending.error_code
            case "child_ended" if step := self._end(event.child_ended.child_run_id, event):
                if code := event.child_ended.error_code:
                    step.error_code = code
            case "approval_resolved":
                if step := self._end(event.approval_resolved.work_item_id, event):
                    step.outcome = event.approval_resolved.outcome

    def _end(self, key: str, event: Event) -> Step | None:
        if step := self.open.pop(key, None):
            self.ends[step.sequence] = event.sequence
        return step


async def read_trajectory(
    database: Database, log: Log, run: Run, request: messages.GetTrajectoryRequest
) -> messages.GetTrajectoryResponse:
    page = _Page(run, checked_limit(request, default=100))
    after, unread = max(checked_sequence_cursor(request), run.first_sequence - 1), True
    while unread and (page.open or not page.more):
        events, unread = await log.read(
            run.session_id, after=after, through=run.last_sequence, run_id=run.id, without=_UNUSED
        )
        for event in events:
            page.take(event)
            after = event.sequence

    sequences = [*(step.sequence for step in page.steps), *page.ends.values()]
    times = {row[0]: row[1] for row in await database.fetch(_TIMES, run.session_id, sequences)}
    for step in page.steps:
        step.started_at.FromDatetime(times[step.sequence])
        if end := page.ends.get(step.sequence):
            step.ended_at.FromDatetime(times[end])
    return messages.GetTrajectoryResponse(
        run=run.describe(),
        steps=page.steps,
        next_cursor=str(page.steps[-1].sequence) if page.more else None,
    )
