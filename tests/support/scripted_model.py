"""An OpenAI-compatible model server on loopback that answers from a script.

    with ScriptedModel() as model:
        script = model.script(calls(("shop__lookup", {"key": "a"})), says("It is ", "blue."))
        ...  # Send a user message that contains `script.tag` to `model.url`.
        assert script.requests[1]["messages"][-1]["role"] == "tool"

It is as strict as the strictest real servers: see `why_refused`.
"""

import contextlib
import itertools
import json
import re
import select
import socket
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Parts that end a reply early, with neither `finish_reason` nor `[DONE]`.
END = object()  # The HTTP body ends properly.
HANG_UP = object()  # The connection drops.

DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 10, "completion_tokens": 5}

_TAG = re.compile(r"script-\d{6}")
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_KNOWN_PARAMETERS = {
    *("model", "messages", "stream", "stream_options", "tools", "tool_choice", "response_format"),
    *("temperature", "top_p", "max_tokens", "seed", "stop"),
}
_POLL_SECONDS = 0.02
_call_numbers = itertools.count(1)


@dataclass(frozen=True)
class ScriptedReply:
    parts: tuple
    status: int
    headers: dict
    after: threading.Event | None


def event(value):
    return b"data: %b\n\n" % json.dumps(value).encode()


def chunk(delta=None, finish=None):
    return event({"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}]})


def raw(*parts, status=200, headers=None, after=None):
    """A part is bytes, a `threading.Event` to wait for, END or HANG_UP.

    `after` is an event that holds back even the status line.
    """
    headers = {"content-type": "text/event-stream", **(headers or {})}
    return ScriptedReply(parts, status, headers, after)


def says(*parts, finish="stop", usage=USAGE, after=None):
    """A part is text, a delta such as `{"reasoning": "hm"}`, or anything that `raw` takes."""
    deltas = [{"content": part} if isinstance(part, str) else part for part in parts]
    return raw(
        chunk({"role": "assistant", "content": ""}),
        *(chunk(delta) if isinstance(delta, dict) else delta for delta in deltas),
        chunk(finish=finish),
        event({"choices": [], "usage": usage}),
        DONE,
        after=after,
    )


def calls(*parts, finish="tool_calls", **options):
    """A part is `(name, arguments)`, `(name, arguments, id)`, or anything that `says` takes.

    Arguments given as a string are sent as they are, so they may be broken.
    """
    indexes = itertools.count()
    deltas = [_call(next(indexes), *part) if isinstance(part, tuple) else part for part in parts]
    return says(*deltas, finish=finish, **options)


def fails(status, body=None, headers=None, *, after=None):
    """`body` is bytes, text, or a value to send as JSON."""
    if body is None:
        body = {"error": {"message": "A scripted failure."}}
    if not isinstance(body, bytes | str):
        body = json.dumps(body)
    headers = {"content-type": "application/json", **(headers or {})}
    body = body.encode() if isinstance(body, str) else body
    return raw(body, status=status, headers=headers, after=after)


def _call(index, name, arguments, call_id=None):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call_id = f"call_{next(_call_numbers)}" if call_id is None else call_id
    function = {"name": name, "arguments": text}
    call = {"index": index, "id": call_id, "type": "function", "function": function}
    return {"tool_calls": [call]}


def why_refused(request, unknown_parameters=()):
    """Why some real server would refuse this request, or None."""
    if unknown := request.keys() - (_KNOWN_PARAMETERS - set(unknown_parameters)):
        return f"Unknown parameters: {sorted(unknown)}."
    if request.get("tools") == []:
        return "`tools` is empty."
    made = [call for message in request["messages"] for call in message.get("tool_calls", ())]
    for tool in [*request.get("tools", ()), *made]:
        if not _TOOL_NAME.fullmatch(tool["function"]["name"]):
            return f"Bad tool name: {tool['function']['name']!r}."
    for call in made:
        try:
            json.loads(call["function"]["arguments"]).keys()
        except (ValueError, TypeError, AttributeError):
            return "Arguments are not a string that holds a JSON object."
    ids = [call.get("id") for call in made]
    if not all(ids) or len(set(ids)) < len(ids):
        return "A tool call's id is empty or used twice."
    return _why_out_of_order(request["messages"])


def _why_out_of_order(messages):
    open_calls, previous = set(), None
    for message in messages:
        role = message["role"]
        if role == "tool":
            if message["tool_call_id"] not in open_calls:
                return "A tool result without its call."
            open_calls.remove(message["tool_call_id"])
        elif open_calls:
            break
        elif role == "user" and previous in ("user", "tool"):
            return f"A user message straight after a {previous} message."
        else:
            open_calls = {call["id"] for call in message.get("tool_calls", ())}
        previous = role
    return "A tool call without its result directly after it." if open_calls else None


@dataclass
class Script:
    """The replies still to come under one tag, and what was seen of its requests, in order."""

    tag: str
    replies: deque
    unknown_parameters: tuple = ()
    requests: list = field(default_factory=list)  # Decoded bodies, refused ones too.
    bodies: list = field(default_factory=list)  # As they came.
    headers: list = field(default_factory=list)  # With lower-case names.
    client_ports: list = field(default_factory=list)  # Equal when a connection was reused.
    refusals: list = field(default_factory=list)
    requested: threading.Event = field(default_factory=threading.Event)
    disconnected: threading.Event = field(default_factory=threading.Event)


class ScriptedModel(ThreadingHTTPServer):
    """`refusals` lists why each refused or unscripted request got its 400."""

    request_queue_size = 1024
    daemon_threads = False  # So that leaving the block waits for every handler.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.refusals = []
        self.connections = set()
        self._scripts = {}
        self._numbers = itertools.count(1)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def process_request(self, request, client_address):
        self.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request):
        self.connections.discard(request)
        super().close_request(request)

    def script(self, *replies, unknown_parameters=(), tag=None):
        """Queue `replies` for the requests whose newest tagged user message has the new tag."""
        tag = tag or f"script-{next(self._numbers):06}"
        self._scripts[tag] = Script(tag, deque(replies), unknown_parameters)
        return self._scripts[tag]

    def script_for(self, request):
        for message in reversed(request["messages"]):
            if message["role"] == "user":
                for tag in reversed(_TAG.findall(str(message["content"]))):
                    if tag in self._scripts:
                        return self._scripts[tag]
        return Script("no known tag", deque())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # Parts with no gate between them leave together, as from a fast server.

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def finish(self):
        with contextlib.suppress(OSError):
            super().finish()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        request = json.loads(body.decode())
        script = self.server.script_for(request)
        reply = self._choose_reply(script, request)
        script.headers.append({name.lower(): value for name, value in self.headers.items()})
        script.client_ports.append(self.client_address[1])
        script.bodies.append(body)
        script.requests.append(request)
        script.requested.set()
        try:
            self._send(reply)
        except OSError:
            self.close_connection = True
            script.disconnected.set()

    def _choose_reply(self, script, request):
        if self.path != "/v1/chat/completions":
            return fails(404)
        refusal = why_refused(request, script.unknown_parameters)
        if not refusal and script.replies:
            return script.replies.popleft()
        refusal = f"{script.tag}: {refusal or 'No scripted reply is left.'}"
        script.refusals.append(refusal)
        self.server.refusals.append(refusal)
        return fails(400, {"error": {"message": refusal}})

    def _send(self, reply):
        if reply.after:
            self._wait_for(reply.after)
        self.send_response_only(reply.status)
        for name, value in {**reply.headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for part in reply.parts:
            if part is END:
                break
            if part is HANG_UP:
                self.close_connection = True
                return
            if isinstance(part, threading.Event):
                self._wait_for(part)
            elif part:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")
        self.wfile.flush()

    def _wait_for(self, gate):
        self.wfile.flush()
        # A client sends nothing while it waits, so a readable socket is a closed one.
        readable = select.poll()
        readable.register(self.connection, select.POLLIN)
        while True:
            opened = gate.wait(_POLL_SECONDS)
            if readable.poll(0):
                raise ConnectionResetError
            if opened:
                return
