"""What the model saw: the records, and the calls that give them."""

import json
from typing import Any

from backstay.agent.v1 import contexts_pb2
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, listing
from backstay.client.mirrors import convert, mirrors


@mirrors(contexts_pb2.ContextPart)
class ContextPart:
    kind: str
    id: str
    version: str | None
    digest: str | None
    reason: str
    turns: int | None
    cut_short: bool
    forgotten: bool


@mirrors(contexts_pb2.AttemptContext)
class AttemptContext:
    context_id: str
    step_id: str
    summarizing: bool
    deployment: str
    model: str
    request_digest: str
    request_bytes: int
    redactions: int
    sources: tuple[ContextPart, ...]
    left_out: tuple[ContextPart, ...]


@mirrors(contexts_pb2.GetContextMessagesResponse)
class ContextMessages:
    messages_json: bytes
    exact: bool

    @property
    def messages(self) -> Any:
        return json.loads(self.messages_json)


def list_contexts(run_id: str, *, page_size: int | None = None) -> Call[Page[AttemptContext]]:
    """Iterates over what each of a run's model attempts was shown, and why."""
    return listing(contexts_pb2.ListContextsRequest, "contexts", run_id=run_id, limit=page_size)


def get_context_messages(run_id: str, context_id: str) -> Call[ContextMessages]:
    """An attempt's messages, rebuilt from the log, for the run's owner."""
    request = build(contexts_pb2.GetContextMessagesRequest, run_id=run_id, context_id=context_id)
    return Call(request, convert)
