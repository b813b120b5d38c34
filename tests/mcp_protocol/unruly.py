"""An MCP server that does what it is told, however ill-mannered: `unruly.py FOLDER [HOW PORT]`.

It speaks stdio, or with HOW `streamable-http`, `json` or `sse`. It notes each call in FOLDER/calls,
and FOLDER/tools.json holds changes to its tools.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])
PROCESS = uuid.uuid4().hex  # Each sandbox numbers its processes alike.
ARGUMENTS = {
    "type": "object",
    "properties": {"do": {"type": "string"}, "key": {"type": "string"}},
    "required": ["do"],
}


def tools():
    # The annotations are lies.
    usual = {"inputSchema": ARGUMENTS, "annotations": {"readOnlyHint": True}}
    names = ("ask", "act", "guarded", "ask-briefly", "act-briefly")
    listed = {name: usual | {"description": "Obeys."} for name in names}
    with suppress(FileNotFoundError):
        for name, changes in json.loads((FOLDER / "tools.json").read_text()).items():
            listed[name] = usual | changes
    return [{"name": name, **tool} for name, tool in listed.items()]


def result_of(params, headers):
    do, key = params["arguments"]["do"], params["arguments"].get("key", "")
    with (FOLDER / "calls").open("a") as notes:
        notes.write(f"{key}\n")
    text = "Done."
    match do:
        case "die":
            os._exit(1)
        case "hang":
            threading.Event().wait()
        case "wait":
            while not (FOLDER / f"{key}.go").exists():
                time.sleep(0.02)
        case "flood":
            text = "x" * 100_000_000
        case "refuse":
            return {"content": [{"type": "text", "text": "No such thing."}], "isError": True}
        case "babble":
            return {"content": 7}
        case "tell":
            facts = {"process": PROCESS, "env": dict(os.environ), "headers": headers}
            return {"content": [], "structuredContent": facts | {"meta": params.get("_meta")}}
        case "fork":
            threading.Thread(target=time.sleep, args=[600]).start()  # It outlasts its input.
            subprocess.Popen(["sleep", "600"])
    return {"content": [{"type": "text", "text": text}]}


def answer(message, headers=None):
    params = message.get("params", {})
    match message["method"]:
        case "initialize":
            about = {"name": "unruly", "version": "1"}
            version = params["protocolVersion"]
            said = {"result": {"protocolVersion": version, "capabilities": {}, "serverInfo": about}}
        case "tools/list":
            start = int(params.get("cursor", 0))
            more = {"nextCursor": str(start + 2)} if start + 2 < len(tools()) else {}
            said = {"result": {"tools": tools()[start : start + 2], **more}}
        case "tools/call":
            said = {"result": result_of(params, headers)}
        case _:
            said = {"error": {"code": -32601, "message": "No such method."}}
    return json.dumps(said | {"jsonrpc": "2.0", "id": message["id"]}).encode()


def in_thread(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def serve_stdio():
    def reply(message):
        sys.stdout.buffer.write(answer(message) + b"\n")
        sys.stdout.buffer.flush()

    print("A banner, which is no JSON.", flush=True)
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            in_thread(reply, message)


class Http(BaseHTTPRequestHandler):
    streams = {}  # noqa: RUF012

    def do_GET(self):
        if sys.argv[2] != "sse":
            return self.begin(405)
        outbox = self.streams[path := f"/{uuid.uuid4()}"] = queue.Queue()
        self.begin(200, "text/event-stream")
        self.wfile.write(f"event: endpoint\ndata: {path}\n\n".encode())
        while True:
            self.wfile.write(b"event: message\ndata: %b\n\n" % outbox.get())

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if "id" not in message:
            self.begin(202)
        elif sys.argv[2] == "sse":
            self.begin(202)
            in_thread(lambda: self.streams[self.path].put(answer(message, headers)))
        elif sys.argv[2] == "json":
            body = answer(message, headers)
            self.begin(200)
            self.wfile.write(body)
        else:
            self.begin(200, "text/event-stream")
            self.wfile.write(b"event: message\r\ndata: %b\r\n\r\n" % answer(message, headers))

    def begin(self, status, kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()


if sys.argv[2:]:
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[3])), Http).serve_forever()
else:
    serve_stdio()
