"""A request that someone else wrote, screened and in the form that the strictest servers take.

Nothing is passed through: each part is read, screened and written anew. Sampling and token limits
are the deployment's, since only the operator knows which model is behind a route.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, takewhile
from typing import Any

from msgspec.structs import replace

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import ReasoningKept
from backstay.shared.chat_completions import ChatRequest, Function, Message, ToolCall
from backstay.shared.models import (
    REQUEST_TAIL,
    RequestedCall,
    assistant_message,
    request_head,
    tool_alias,
    tool_message,
    user_message,
)
from backstay.shared.models.arguments import is_json_object
from backstay.shared.models.images import with_images
from backstay.shared.release import Deployment, JsonSchema, Tool
from backstay.shared.screening import Field, Findings, Screen

# Servers refuse a user message straight after a tool result.
_BETWEEN = assistant_message("(I have read the results.)")


class Encoder:
    def __init__(
        self, screen: Screen, deployment: Deployment, reasoning: Mapping[str, ReasoningKept]
    ) -> None:
        self.findings = Findings()
        self._screen = screen
        self._deployment = deployment
        self._reasoning = reasoning

    def body(self, request: ChatRequest) -> bytes:
        opening = list(takewhile(lambda each: each.is_system, request.messages))
        if not (rest := request.messages[len(opening) :]):
            raise BackstayError(Code.INVALID_INPUT, "There are only system messages.")
        for message in request.messages:
            _require_showable(message)
        parameters = self._parameters(request) | self._deployment.parameters
        head = request_head(
            replace(self._deployment, parameters=parameters),
            "\n\n".join(self._text("instructions", each.text) for each in opening),
            [self._tool(each) for each in request.functions],
            self._output(request.response_format or {}),
        )
        return head + b",".join(self._messages(rest)) + REQUEST_TAIL

    def _parameters(self, request: ChatRequest) -> dict[str, Any]:
        parameters: dict[str, Any] = {}
        if isinstance(choice := request.tool_choice, str):
            parameters["tool_choice"] = choice
        elif choice:
            name = self._name("tool_definitions", choice.function.name)
            parameters["tool_choice"] = {"type": "function", "function": {"name": name}}
        if stop := request.stop:
            stops = [stop] if isinstance(stop, str) else stop
            parameters["stop"] = [self._text("prompt", each) for each in stops]
        return parameters

    def _tool(self, function: Function) -> Tool:
        tool = Tool(
            key=self._text("tool_definitions", function.name),
            kind="query",
            description=function.description or "",
            parameters=function.parameters or {"type": "object", "properties": {}},
            permission="",
        )
        return self._screen.tool(tool, self.findings)

    def _output(self, response_format: dict[str, Any]) -> JsonSchema | None:
        match response_format:
            case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
                return self._screen.schema("instructions", schema, self.findings)
            case {"type": "json_schema" | "json_object"}:
                return {"type": "object"}
        return None

    def _messages(self, messages: Sequence[Message]) -> Iterator[bytes]:
        """Servers take a system message only at the start, and no two user messages in a row."""
        before = ""
        for role, group in groupby(messages, lambda each: "user" if each.is_system else each.role):
            if role == "assistant":
                yield from map(self._assistant, group)
            elif role == "tool":
                for each in group:
                    call_id = self._text("earlier_output", each.tool_call_id or "")
                    yield tool_message(call_id, self._text("tool_results", each.text))
            else:
                if before == "tool":
                    yield _BETWEEN
                yield self._user(list(group))
            before = role

    def _user(self, group: Sequence[Message]) -> bytes:
        texts = (self._text("instructions" if m.is_system else "prompt", m.text) for m in group)
        message = user_message("\n\n".join(texts))
        urls = [url for each in group for url in each.image_urls]
        return with_images(message, urls) if urls else message

    def _assistant(self, message: Message) -> bytes:
        calls = [self._call(each) for each in message.tool_calls or ()]
        kept = self._reasoning.get(calls[0].provider_id) if calls else None
        own = kept.reasoning_json if kept and kept.deployment == self._deployment.name else None
        return assistant_message(self._text("earlier_output", message.text), calls, own)

    def _call(self, call: ToolCall) -> RequestedCall:
        arguments = self._text("earlier_output", call.function.arguments).encode()
        return RequestedCall(
            self._name("earlier_output", call.function.name),
            self._text("earlier_output", call.id),
            arguments if is_json_object(arguments) else None,
        )

    def _name(self, field: Field, name: str) -> str:
        return tool_alias(self._text(field, name))

    def _text(self, field: Field, text: str) -> str:
        return self._screen.text(field, text, self.findings)


def _require_showable(message: Message) -> None:
    """A provider would fetch any other URL, out of the network policy's sight."""
    for url in message.image_urls:
        if message.role != "user" or not url.startswith("data:image/"):
            problem = "An image must be a `data:image/` URL, in a user's message."
            raise BackstayError(Code.INVALID_INPUT, problem)
