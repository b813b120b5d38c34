"""What A2A's methods do."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import dataclass

import msgspec
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors

from backstay.agent.v1.operations_pb2 import Operation
from backstay.agent.v1.runs_pb2 import RUN_STATUS_ACCEPTED, RUN_STATUS_CANCELLED, Run
from backstay.errors import BackstayError, Code
from backstay.shared.a2a_data import plain
from gateway.fronts.a2a.tasks import TaskView
from gateway.fronts.caller import Caller, key_of
from gateway.fronts.following import Follower
from gateway.fronts.images import Image, input_of
from gateway.fronts.pauses import decide

# An empty list means that the run has been quiet.
Stream = AsyncGenerator[list[a2a.StreamResponse]]


@dataclass(frozen=True)
class Agent:
    caller: Caller
    operation: Operation

    async def send_message(self, request: a2a.SendMessageRequest) -> a2a.SendMessageResponse:
        view, follower = await self._send(request)
        if not request.configuration.return_immediately:
            async for _ in _follow(view, follower, through_pauses=False):
                pass
        return a2a.SendMessageResponse(task=view.task)

    async def send_streaming_message(self, request: a2a.SendMessageRequest) -> Stream:
        return _follow(*await self._send(request), through_pauses=False)

    async def get_task(self, request: a2a.GetTaskRequest) -> a2a.Task:
        view, _ = await self._read(await self._run(request.id))
        return view.task

    async def cancel_task(self, request: a2a.CancelTaskRequest) -> a2a.Task:
        await self._run(request.id)
        run = (await self.caller.call("CancelRun", run_id=request.id)).run
        if run.status != RUN_STATUS_CANCELLED:
            raise errors.TaskNotCancelableError("The task has already ended.")
        view, _ = await self._read(run)
        return view.task

    async def subscribe_to_task(self, request: a2a.SubscribeToTaskRequest) -> Stream:
        """It stays open while the task waits, which is how a caller hears of others' decisions."""
        run = await self._run(request.id)
        if run.HasField("ended_at"):
            raise errors.UnsupportedOperationError("The task has ended. Read it with GetTask.")
        return _follow(*await self._read(run), through_pauses=True)

    async def _send(self, request: a2a.SendMessageRequest) -> tuple[TaskView, Follower]:
        message = request.message
        if not (message.message_id and message.parts):
            raise errors.InvalidParamsError("The message needs a `messageId` and `parts`.")
        if request.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        files = [p for p in message.parts if p.WhichOneof("content") not in ("text", "data")]
        takes_images = self.operation.max_images and not message.task_id
        if not all(takes_images and p.raw and p.media_type.startswith("image/") for p in files):
            raise errors.ContentTypeNotSupportedError(
                "Only text and data parts are taken, and `raw` images if the card lists their type."
            )
        if message.task_id:
            return await self._continue(message)
        text, context_id = self._input(message), message.context_id
        key = key_of("a2a", self.operation.operation_key, context_id, message.message_id, text)
        images = [Image(part.media_type, part.raw) for part in files]
        given = await input_of(self.caller, self.operation, text, images)
        run = await self.caller.start(self.operation, given, key, session_id=context_id or None)
        is_new = run.status == RUN_STATUS_ACCEPTED  # Or else the message was a repeat.
        return (TaskView(run), self._follower(run)) if is_new else await self._read(run)

    def _input(self, message: a2a.Message) -> str:
        """An operation's own input is the data, which some clients send with a word of text."""
        data = [part for part in message.parts if part.HasField("data")]
        parts = message.parts if self.operation.takes_message or not data else data
        return "\n".join(_as_text(part) for part in parts if not part.raw)

    async def _continue(self, message: a2a.Message) -> tuple[TaskView, Follower]:
        run = await self._run(message.task_id)
        if message.context_id not in ("", run.session_id):
            raise errors.InvalidParamsError("The task is of another context.")
        view, _ = await self._read(run)
        if not view.pauses:
            raise errors.UnsupportedOperationError("The task does not wait for input.")
        decisions = _decisions(message, view)
        for work_item_id, decision in decisions.items():
            await decide(self.caller, work_item_id, decision)
        return await self._read(run, decisions)

    async def _run(self, task_id: str) -> Run:
        try:
            return await self.caller.run(task_id, self.operation)
        except BackstayError as error:
            raise errors.TaskNotFoundError if error.code == Code.NOT_FOUND else error from None

    async def _read(self, run: Run, decided: Iterable[str] = ()) -> tuple[TaskView, Follower]:
        view, follower = TaskView(run), self._follower(run, decided)
        for update in await follower.so_far():
            view.take(update)
        return view, follower

    def _follower(self, run: Run, decided: Iterable[str] = ()) -> Follower:
        with_text = self.operation.gives_text
        return Follower(self.caller, self.operation, run, with_text=with_text, decided=decided)


async def _follow(view: TaskView, follower: Follower, *, through_pauses: bool) -> Stream:
    yield [a2a.StreamResponse(task=view.task)]
    async with aclosing(follower.updates()) as batches:
        while not view.ended and (through_pauses or not view.pauses):
            yield [event for update in await anext(batches) for event in view.take(update)]


def _decisions(message: a2a.Message, view: TaskView) -> dict[str, object]:
    """Each names its work item, so that a message that is sent twice cannot approve the next."""
    given = [plain(part.data) for part in message.parts if part.HasField("data")]
    if not given and [pause.kind for pause in view.pauses] == ["question"]:
        text = "\n".join(part.text for part in message.parts)
        return {view.pauses[0].work_item_id: {"outcome": "answered", "value": {"text": text}}}
    waiting = [pause.work_item_id for pause in view.pauses]
    if not given or not all(
        isinstance(each, dict) and each.get("workItemId") in waiting for each in given
    ):
        raise errors.InvalidParamsError(
            'Send a data part such as {"workItemId": ..., "approved": true}, '
            "for a work item that the task waits for."
        )
    return {each.pop("workItemId"): each for each in given}


def _as_text(part: a2a.Part) -> str:
    if part.HasField("text"):
        return part.text
    return msgspec.json.encode(plain(part.data)).decode()
