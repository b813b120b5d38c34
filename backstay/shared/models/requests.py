"""A request as JSON fragments, so that a history is encoded once and then only joined:

body = request_head(...) + b",".join(messages) + REQUEST_TAIL
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.json import encode

from backstay.shared.models.reasoning import KeptReasoning
from backstay.shared.models.replies import RequestedCall
from backstay.shared.release import Deployment, JsonSchema, Tool
from backstay.shared.surrogates import well_formed

REQUEST_TAIL = b"]}"

_MAX_NAME_LENGTH = 64
_ALLOWED_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_FORBIDDEN_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
# Never taken from `parameters`: the reader relies on one streamed choice.
_RESERVED = {"model", "messages", "stream", "tools", "n"}
_ONLY_WITH_TOOLS = {"tool_choice", "parallel_tool_calls"}


def tool_alias(key: str) -> str:
    """The name that a model knows a tool by. No two keys share one."""
    # A module has no "__" and does not end in "_", so the first "__" can only be the dot.
    alias = key.replace(".", "__")
    if len(alias) <= _MAX_NAME_LENGTH:
        return alias
    # Only shortened aliases start with an underscore.
    prefix = f"_{hashlib.sha256(key.encode()).hexdigest()[:16]}_"
    return prefix + alias[len(prefix) - _MAX_NAME_LENGTH :]


def user_message(text: str) -> bytes:
    return encode({"role": "user", "content": well_formed(text)})


def assistant_message(
    text: str, calls: Sequence[RequestedCall] = (), reasoning_json: bytes | None = None
) -> bytes:
    """Pass `reasoning_json` only for the deployment that gave it: others may refuse it."""
    message: dict[str, Any] = {"role": "assistant", "content": well_formed(text)}
    if calls:
        message["content"] = message["content"] or None
        message["tool_calls"] = [_call(call) for call in calls]
    if reasoning_json:
        msgspec.json.decode(reasoning_json, type=KeptReasoning).restore(message)
    return encode(message)


def tool_message(provider_id: str, text: str) -> bytes:
    return encode({"role": "tool", "tool_call_id": provider_id, "content": well_formed(text)})


def request_head(
    deployment: Deployment, instructions: str, tools: Sequence[Tool], output: JsonSchema | None
) -> bytes:
    """Everything before the conversation, which must hold at least one message."""
    request: dict[str, Any] = {"model": deployment.model, "stream": True}
    if deployment.stream_options:
        request["stream_options"] = {"include_usage": True}
    left_out = _RESERVED if tools else _RESERVED | _ONLY_WITH_TOOLS
    request |= {
        name: value for name, value in deployment.parameters.items() if name not in left_out
    }
    if tools:
        request["tools"] = [_tool(tool) for tool in tools]

    paragraphs = [instructions] if instructions.strip() else []
    if output is not None:
        paragraphs.append(output_paragraph(output))
        if deployment.response_format == "json_object":
            request["response_format"] = {"type": "json_object"}
        elif deployment.response_format == "json_schema":
            schema = {"name": "output", "schema": output}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}

    head = encode(request)[:-1] + b',"messages":['
    if not paragraphs:
        return head
    return head + encode({"role": "system", "content": "\n\n".join(paragraphs)}) + b","


def output_paragraph(schema: JsonSchema) -> str:
    return (
        "Give your final answer as JSON alone, with no other text and no code fence. "
        f"It must fit this JSON Schema:\n{encode(schema).decode()}"
    )


def _tool(tool: Tool) -> dict[str, Any]:
    function = {
        "name": tool_alias(tool.key),
        "description": tool.description,
        "parameters": tool.parameters,
    }
    return {"type": "function", "function": function}


def _call(call: RequestedCall) -> dict[str, Any]:
    name = call.name
    if not _ALLOWED_NAME.fullmatch(name):
        # The prefix keeps it from becoming the name of a real tool.
        name = f"_invalid_{_FORBIDDEN_IN_NAME.sub('_', name)}"[:_MAX_NAME_LENGTH]
    function = {"name": name, "arguments": (call.arguments_json or b"{}").decode()}
    return {"id": call.provider_id, "type": "function", "function": function}
