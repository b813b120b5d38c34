"""OpenAI's chat completions and models. A model is an operation, and a completion is a run."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from backstay.agent.v1.operations_pb2 import Operation
from backstay.agent.v1.runs_pb2 import HistoryMessage, HistoryRole, Run
from backstay.errors import BackstayError, Code
from backstay.shared import metrics
from backstay.shared.chat_completions import (
    ChatRequest,
    Completion,
    Message,
    decode_request,
    error_frame,
    error_response,
    model_list,
)
from backstay.shared.failures import invalid
from backstay.shared.http_answers import json_response
from backstay.shared.ids import new_id
from backstay.shared.models.images import noting_images
from backstay.shared.models.replies import RequestedCall
from backstay.shared.rpc.handlers import bearer_token
from gateway.fronts.answering import Answering, Parts
from gateway.fronts.caller import Caller
from gateway.fronts.following import Ended, Follower, Retracted, Text, Waiting
from gateway.fronts.images import Image, input_of, read_with_images


async def list_models(_: Request, caller: Caller) -> Response:
    """Only those that can be chatted with, since front ends offer all of them for that."""
    try:
        names = [each.operation_key for each in await caller.operations() if each.takes_message]
    except BackstayError as error:
        return refusal(error)
    return json_response(model_list(names))


async def get_model(request: Request, caller: Caller) -> Response:
    try:
        operation = await caller.operation(request.path_params["operation_key"])
    except BackstayError as error:
        return refusal(error)
    return json_response(model_list([operation.operation_key])["data"][0])


async def complete(request: Request, caller: Caller) -> Response:
    key, blind = request.headers.get("idempotency-key"), False
    try:
        bearer_token(request.headers.get("authorization", ""))  # Before the body is read.
        chat = decode_request(await read_with_images(request, caller))
        operation = await caller.operation(chat.model)
        # The packages also try again after a timeout or a lost connection, which no answer of ours
        # can stop. Without a key, nothing tells whether the try before had started a run.
        blind = operation.has_effects and key is None
        if blind and request.headers.get("x-stainless-retry-count", "0") != "0":
            raise BackstayError(
                Code.RUN_CONFLICT,
                f"This is an automatic retry, and the try before may have run commands of "
                f"{chat.model}. Send an Idempotency-Key header to make retries safe.",
            )
        last, history = _conversation(chat)
        images = [Image.of_url(url) for url in last.image_urls]
        given = await input_of(caller, operation, last.text, images)
        run = await caller.start(
            operation, given, new_id() if key is None else key, history=history
        )
    except BackstayError as error:
        error.retryable &= not blind
        return refusal(error)
    answer = ChatAnswer(caller, operation, run, chat, has_key=key is not None)
    return Answering(answer.parts(), partial(answer.give_up, "its caller left"))


@dataclass
class ChatAnswer:
    caller: Caller
    operation: Operation
    run: Run
    chat: ChatRequest
    has_key: bool  # Its caller can come back to this very run.
    _begun: bool = False

    async def parts(self) -> Parts:
        try:
            async with aclosing(self._parts()) as parts:
                async for part in parts:
                    yield part
        except BackstayError as error:
            # With a key, a retry would only be told the same again.
            error.retryable &= not (self.has_key or self.operation.has_effects)
            error.request_id = self.run.run_id
            yield error_frame(error) if self._begun else refusal(error)

    async def give_up(self, reason: str) -> None:
        if not self.has_key:
            await self.caller.abandon(self.run.run_id, reason)

    def calls(self, ended: Ended) -> Sequence[RequestedCall]:
        """Those that are the caller's to make. An operation makes its own."""
        return ()

    async def _parts(self) -> Parts:
        streams, spoken = bool(self.chat.stream), False
        completion = Completion(
            self.run.run_id, self.chat.model, streams_usage=self.chat.streams_usage
        )
        follower = Follower(self.caller, self.operation, self.run, with_text=streams)

        def begun(frames: bytes) -> bytes:
            opening, self._begun = b"" if self._begun else completion.opening(), True
            return opening + frames

        async with aclosing(follower.updates()) as batches:
            async for updates in batches:
                if streams and not updates:
                    yield begun(b"")
                for update in updates:
                    match update:
                        case Text(text, opens):
                            yield begun(completion.text("\n\n" * (opens and spoken) + text))
                            spoken = True
                        case Retracted():
                            await self.give_up("its text was taken back from a stream")
                            message = "The model's answer broke off, so the text so far is void."
                            raise BackstayError(Code.STREAM_INTERRUPTED, message)
                        case Waiting(pauses) if pauses:
                            result = f"/api/agent/runs/{self.run.run_id}/result"
                            message = f"{pauses[0].sentence} Its answer will be at {result}."
                            raise BackstayError(Code.APPROVAL_REQUIRED, message)
                        case Ended(error=BackstayError() as error):
                            raise error
                        case Ended(usage=usage) if streams:
                            yield begun(completion.closing(self.calls(update), usage))
                        case Ended(usage=usage):
                            calls = self.calls(update)
                            yield json_response(completion.whole(update.text, calls, usage))


def _conversation(chat: ChatRequest) -> tuple[Message, list[HistoryMessage]]:
    """The newest message, and those before it. Some front ends put a system message last."""
    if chat.tool_choice not in (None, "none", "auto"):
        raise invalid("An operation calls only its own tools, so `tool_choice` cannot be met.")
    last = next((each for each in reversed(chat.messages) if not each.is_system), None)
    if last is None or last.role != "user":
        raise invalid("The conversation has to end with a user's message.")
    earlier = (each for each in chat.messages if each is not last and each.role != "tool")
    return last, [each for each in map(_in_history, earlier) if each.text]


def _in_history(message: Message) -> HistoryMessage:
    role = "system" if message.is_system else message.role
    text = message.text
    if count := len(message.image_urls):
        text = noting_images(text, count)
    return HistoryMessage(role=HistoryRole.Value(f"HISTORY_ROLE_{role.upper()}"), text=text)


def refusal(error: BackstayError) -> Response:
    metrics.HTTP_ERRORS.labels(error.code).inc()
    return error_response(error)
