"""A run as an A2A task."""

from typing import Any

import msgspec
from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import TERMINAL_TASK_STATES
from google.protobuf.json_format import ParseDict

from backstay.agent.v1.events_pb2 import RunEvent
from backstay.agent.v1.runs_pb2 import Run
from backstay.errors import BackstayError
from backstay.shared.a2a_data import fits
from backstay.statuses import to_message
from gateway.fronts.following import Ended, Retracted, Text, Update, Waiting
from gateway.fronts.pauses import Pause
from gateway.shapes import to_json

_ANSWER = "answer"


class TaskView:
    """It has one artifact: the text of the run's newest step, which in the end is its answer."""

    def __init__(self, run: Run) -> None:
        self.pauses: list[Pause] = []
        self._run = run
        self._ids: dict[str, Any] = {"task_id": run.run_id, "context_id": run.session_id}
        self._status = a2a.TaskStatus(state=a2a.TASK_STATE_SUBMITTED)
        self._pieces: list[str] = []
        self._answer: a2a.Artifact | None = None

    @property
    def ended(self) -> bool:
        return self._status.state in TERMINAL_TASK_STATES

    @property
    def task(self) -> a2a.Task:
        task = a2a.Task(id=self._run.run_id, context_id=self._run.session_id, status=self._status)
        if self._answer or self._pieces:
            task.artifacts.append(self._answer or _artifact(a2a.Part(text="".join(self._pieces))))
        return task

    def take(self, update: Update) -> list[a2a.StreamResponse]:
        match update:
            case Text(text, opens):
                if opens:
                    self._pieces = []
                self._pieces.append(text)
                return [self._chunk(_artifact(a2a.Part(text=text)), append=not opens)]
            case Retracted():
                return self._clear()
            case Waiting(pauses):
                self.pauses = list(pauses)
                if not pauses:
                    return self._become(a2a.TASK_STATE_WORKING)
                parts = [part for each in pauses for part in _parts(each.prompt, each.facts)]
                return self._become(a2a.TASK_STATE_INPUT_REQUIRED, parts)
            case Ended(error=BackstayError() as error):
                self.pauses = []
                state = a2a.TASK_STATE_CANCELED if update.cancelled else a2a.TASK_STATE_FAILED
                parts = _parts(str(error), {"error": to_json(to_message(error, error.request_id))})
                return [*self._clear(), *self._become(state, parts)]
            case Ended():
                self.pauses = []
                return [self._last_chunk(update), *self._become(a2a.TASK_STATE_COMPLETED)]
            case RunEvent() if update.HasField("run_started"):
                return self._become(a2a.TASK_STATE_WORKING)
        return []

    def _last_chunk(self, ended: Ended) -> a2a.StreamResponse:
        part = a2a.Part(text=ended.text) if ended.gives_text else _data(ended.output)
        self._answer, last = _artifact(part), _artifact(a2a.Part(text="") if self._pieces else part)
        if ended.citations:
            for artifact in (self._answer, last):
                artifact.metadata.update({"citations": ended.citations})
        return self._chunk(last, append=bool(self._pieces), last_chunk=True)

    def _clear(self) -> list[a2a.StreamResponse]:
        had_text, self._pieces = bool(self._pieces), []
        return [self._chunk(_artifact(a2a.Part(text="")), append=False)] if had_text else []

    def _chunk(self, artifact: a2a.Artifact, **how: Any) -> a2a.StreamResponse:
        event = a2a.TaskArtifactUpdateEvent(**self._ids, artifact=artifact, **how)
        return a2a.StreamResponse(artifact_update=event)

    def _become(
        self, state: a2a.TaskState, parts: list[a2a.Part] | None = None
    ) -> list[a2a.StreamResponse]:
        self._status = a2a.TaskStatus(state=state)
        if parts:
            about = self.pauses[-1].work_item_id if self.pauses else self._run.run_id
            message = a2a.Message(**self._ids, message_id=about, role=a2a.ROLE_AGENT, parts=parts)
            self._status.message.CopyFrom(message)
        event = a2a.TaskStatusUpdateEvent(**self._ids, status=self._status)
        return [a2a.StreamResponse(status_update=event)]


def _artifact(part: a2a.Part) -> a2a.Artifact:
    return a2a.Artifact(artifact_id=_ANSWER, name=_ANSWER, parts=[part])


def _parts(text: str, facts: dict[str, Any]) -> list[a2a.Part]:
    return [a2a.Part(text=text), _data(facts)]


def _data(value: Any) -> a2a.Part:
    """What a data part cannot hold exactly goes as JSON in a text part."""
    part = a2a.Part(media_type="application/json")
    if fits(value):
        ParseDict(value, part.data)
    else:
        part.text = msgspec.json.encode(value).decode()
    return part
