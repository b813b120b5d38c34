"""A model request, and the record of it that commits before it is sent."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from agent_server.context.conversations import Conversation
from agent_server.context.passages import fitting
from agent_server.context.quotes import quote
from agent_server.vision.images import ShownImage, require_showable
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import ContextVersion, Egress, ModelRequested
from backstay.shared.guard import Guard
from backstay.shared.models import REQUEST_TAIL, request_head
from backstay.shared.release import Deployment
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings, Screen

# We do not have the model's tokenizer. Nearly all text lies between these two.
_FEWEST_BYTES_PER_TOKEN = 3
_MOST_BYTES_PER_TOKEN = 10
_ANSWER_TOKENS = 4096
_IMAGE_TOKENS = 1500  # A guess, since each model has its own rule.


class TurnTooLong(BackstayError):
    def __init__(self, deployment: str) -> None:
        message = f"This turn alone is too long for the deployment {deployment!r}."
        super().__init__(Code.CONTEXT_OVERFLOW, message)
        self.deployment = deployment


class Tightened(Exception):
    """The current release screens more than the conversation was built under."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen


@dataclass(frozen=True, slots=True)
class ModelRequest:
    deployment: Deployment
    body: bytes
    history_bytes: int
    record: ModelRequested


def build_request(
    run: ActiveRun,
    conversation: Conversation,
    guard: Guard,
    deployment: Deployment,
    step_id: str,
    most_history_bytes: int,
    images: Sequence[ShownImage] = (),
) -> ModelRequest:
    operation = run.operation
    current = guard.release.operations[operation.key]
    screen, findings = conversation.screen, Findings()
    if guard.release_digest != run.lease.release_digest:
        stricter = screen.stricter(Screen.of(guard.release, current))
        if stricter != screen:
            raise Tightened(stricter)
    tools = [
        screen.tool(run.release.tools[key], findings)
        for key in operation.tools
        if guard.allows_tool(run.lease.actor_id, current, key, run.release)
    ]
    instructions = conversation.turn.instructions(operation.instructions)
    instructions = screen.repeated("instructions", instructions, findings)
    output = operation.output and screen.schema("instructions", operation.output, findings)
    findings.add(conversation.turn.findings)
    gathered = conversation.turn.passages or []
    share = _prompt_tokens(deployment) * _FEWEST_BYTES_PER_TOKEN // 2
    passages = [gathered[place] for place in fitting(gathered, share)]
    for passage in passages:
        findings.add(passage.findings)
    findings.raise_if_refused()
    head = request_head(deployment, instructions, tools, output)
    turn = conversation.turn.encode(deployment.name, (), passages)

    needed = len(head) + len(turn)
    if needed > deployment.context_tokens * _MOST_BYTES_PER_TOKEN:
        raise TurnTooLong(deployment.name)
    if images:
        require_showable(guard, run.lease.actor_id, current, images)
        urls = [image.data_url for image in images]
        turn = conversation.turn.encode(deployment.name, urls, passages)
        needed += len(images) * _IMAGE_TOKENS * _FEWEST_BYTES_PER_TOKEN
    room = _prompt_tokens(deployment) * _FEWEST_BYTES_PER_TOKEN - needed
    window = conversation.history.window(min(room, most_history_bytes))
    body = b"".join((head, b",".join([*window.turns, turn]), REQUEST_TAIL))
    history_bytes = len(body) - len(head) - len(turn) - len(REQUEST_TAIL)

    context = ContextVersion(
        release_digest=run.lease.release_digest,
        tool_keys=[tool.key for tool in tools],
        history_from=window.first_sequence,
        history_through=window.last_sequence,
        turns_left_out=window.turns_left_out,
        request_digest=hashlib.sha256(head + window.digest + turn + REQUEST_TAIL).digest(),
        image_ids=conversation.turn.image_ids,
    )
    egress = Egress(
        deployment=deployment.name,
        endpoint=deployment.endpoint,
        model=deployment.model,
        request_bytes=len(body),
        redactions=findings.redactions + window.redactions,
        sensitive=screen.sensitive,
    )
    record = ModelRequested(
        step_id=step_id, context=context, egress=egress, engine=operation.engine
    )
    answer_tokens = deployment.context_tokens - _prompt_tokens(deployment)
    input_tokens = (needed + history_bytes + len(REQUEST_TAIL)) // _FEWEST_BYTES_PER_TOKEN
    record.quote.CopyFrom(quote(deployment, input_tokens, answer_tokens))
    return ModelRequest(deployment, body, history_bytes, record)


def _prompt_tokens(deployment: Deployment) -> int:
    asked = deployment.parameters.get("max_completion_tokens") or deployment.parameters.get(
        "max_tokens"
    )
    window = deployment.context_tokens
    if isinstance(asked, int) and asked > 0:
        # A limit as large as the window means "no limit", and must not cost all the history.
        return window - min(asked, window // 2)
    return window - min(_ANSWER_TOKENS, window // 4)
