"""A scripted model for engines, in each of their wire APIs.

A request belongs to the newest script whose tag it holds. One that offers no tools, or finds its
script used up, is an aside, such as for a title or a summary.
"""

import itertools
import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field

from tests.support import scripted_model
from tests.support.scripted_model import ScriptedModel, event, raw

ASIDE = "An aside that the model wrote."
_TAG = re.compile(rb"script-\d{6}")
_numbers = itertools.count(1)


@dataclass
class Say:
    text: str
    gate: threading.Event | None = None  # The answer waits for it.
    input_tokens: int = 10


@dataclass
class Call:
    """Of the first offered tool whose name ends in one of `names`, or else of the first name."""

    names: tuple
    arguments: dict  # With a list of names, only those that the tool's schema has are sent.
    gate = None
    input_tokens = 10


@dataclass
class Script:
    tag: str
    replies: deque
    bodies: list = field(default_factory=list)  # Of the requests that got its replies, as text.
    headers: list = field(default_factory=list)
    asides: list = field(default_factory=list)
    offered: list = field(default_factory=list)  # The names of the tools in its last request.


class EngineModel(ScriptedModel):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler

    def script(self, *replies):
        tag = f"script-{next(self._numbers):06}"
        self._scripts[tag] = Script(tag, deque(replies))
        return self._scripts[tag]

    def script_in(self, body):
        tag = max(_TAG.findall(body), default=b"").decode()
        return self._scripts.get(tag) or Script(tag, deque())


class _Handler(scripted_model._Handler):
    def do_POST(self):  # noqa: N802
        body = self.rfile.read(int(self.headers["content-length"]))
        script, tools = self.server.script_in(body), dict(_offered(json.loads(body).get("tools")))
        path = self.path.partition("?")[0]
        if re.search("count_?tokens", path, re.IGNORECASE):
            counts = json.dumps({"input_tokens": 10, "totalTokens": 10}).encode()
            return self._send(raw(counts, headers={"content-type": "application/json"}))
        reply = Say(f"<state_snapshot>{ASIDE}</state_snapshot>")  # Some take no other summary.
        if tools and script.replies:
            reply, script.offered = script.replies.popleft(), list(tools)
            script.headers.append({name.lower(): value for name, value in self.headers.items()})
            script.bodies.append(body.decode())
        else:
            script.asides.append(body.decode())
        if isinstance(reply, Call):
            reply = _resolved(reply, tools)
        if isinstance(reply, scripted_model.ScriptedReply):
            return self._send(reply)
        wire = next(each for ending, each in _WIRES.items() if path.endswith(ending))
        return self._send(wire(reply))


def _offered(tools, namespace=""):
    for tool in tools or ():
        if inner := tool.get("functionDeclarations") or tool.get("tools"):
            yield from _offered(inner, tool.get("name", ""))
        elif name := (tool := tool.get("function", tool)).get("name"):
            schemas = (
                tool.get(key) for key in ("parameters", "input_schema", "parametersJsonSchema")
            )
            schema = next(filter(None, schemas), {})
            yield f"{namespace}/{name}" if namespace else name, schema.get("properties", {})


def _resolved(call, tools):
    def plain(name):
        return re.sub("[^a-z0-9]+", "_", name.lower())

    for wanted in call.names:
        for name, known in tools.items():
            if f"_{plain(name)}".endswith(f"_{plain(wanted)}") and "todo" not in name.lower():
                given = call.arguments.items()
                return Call((name,), {k: v for k, v in given if k in known or not known})
    return call


def _chat(reply):
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": 5}
    if isinstance(reply, Call):
        return scripted_model.calls((reply.names[0], reply.arguments), usage=usage)
    return scripted_model.says(reply.text, usage=usage, after=reply.gate)


def _named_events(reply, *events):
    frames = (b"event: %b\n%b" % (each["type"].encode(), event(each)) for each in events)
    return raw(*frames, after=reply.gate)


def _messages(reply):
    number, usage = next(_numbers), {"input_tokens": reply.input_tokens, "output_tokens": 5}
    if isinstance(reply, Call):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": reply.names[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted"}
    stop = {"stop_reason": "tool_use" if isinstance(reply, Call) else "end_turn"}
    return _named_events(
        reply,
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    )


def _responses(reply):
    number, events = next(_numbers), []
    if isinstance(reply, Call):
        namespace, _, name = reply.names[0].rpartition("/")
        item = {"type": "function_call", "call_id": f"call_{number}", "name": name}
        item |= {"arguments": json.dumps(reply.arguments), "namespace": namespace or None}
    else:
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
        events.append({"type": "response.output_item.added", "item": item})
        events.append({"type": "response.output_text.delta", "delta": reply.text})
        item = item | {"content": [{"type": "output_text", "text": reply.text}]}
    tokens = reply.input_tokens
    usage = {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}
    return _named_events(
        reply,
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        *events,
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    )


def _candidates(reply):
    if isinstance(reply, Call):
        part = {"functionCall": {"name": reply.names[0], "args": reply.arguments}}
    else:
        part = {"text": reply.text}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": 5}
    return {"candidates": [candidate], "usageMetadata": usage}


_WIRES = {
    "/v1/chat/completions": _chat,
    "/v1/messages": _messages,
    "/v1/responses": _responses,
    "/scripted:streamGenerateContent": lambda reply: raw(
        event(_candidates(reply)), after=reply.gate
    ),
    "/scripted:generateContent": lambda reply: raw(
        json.dumps(_candidates(reply)).encode(), headers={"content-type": "application/json"}
    ),
}
