"""An OpenAI-compatible model server that does what the newest user message says.

It shares the cores with what is measured. So it writes prepared bytes to a bare socket, where the
tests' other models use an HTTP server and check each request in depth.
"""

import asyncio
import json
import random
import re
import socket
import sys
import time
from contextlib import closing, suppress

from tests.benchmarks.load.script import WORDS, script_in

_STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
)
_EMPTY_REPLY = b"HTTP/1.1 204 No Content\r\n\r\n"
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"
_BLANK_STAMP = "#" * 16


def _event(data):
    body = f"data: {data}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(body), body)


def _chunk(choices, **more):
    head = {"id": "chatcmpl-0", "object": "chat.completion.chunk", "created": 1}
    return _event(json.dumps({**head, "model": "scripted", "choices": choices, **more}))


def _delta(fields, finish=None):
    return _chunk([{"index": 0, "delta": fields, "finish_reason": finish}])


_OPENING = _STREAM_HEAD + _delta({"role": "assistant", "content": ""})
_WORD_CHUNKS = {word: _delta({"content": word}) for word in WORDS}
_STAMP_CHUNK = _delta({"content": f"@{_BLANK_STAMP} "})


def _ending(finish, tokens):
    usage = {"prompt_tokens": 50, "completion_tokens": tokens, "total_tokens": 50 + tokens}
    return _delta({}, finish) + _chunk([], usage=usage) + _event("[DONE]") + b"0\r\n\r\n"


def _tool_call(script, step):
    arguments = json.dumps({"key": f"{script.tag}-{step}"})
    function = {"name": f"bench__{script.tool}", "arguments": arguments}
    call = {"index": 0, "id": f"call_{time.time_ns():x}", "type": "function", "function": function}
    return _delta({"tool_calls": [call]})


async def _send_stamps(writer, script):
    began = time.monotonic()
    for number in range(script.tokens):
        await asyncio.sleep(began + number * script.gap_ms / 1000 - time.monotonic())
        if writer.is_closing():
            raise ConnectionResetError
        now = b"%016d" % (time.time_ns() // 1000)
        writer.write(_STAMP_CHUNK.replace(_BLANK_STAMP.encode(), now))


async def _complete(messages, writer, gate):
    asked = [place for place, message in enumerate(messages) if message["role"] == "user"]
    script = script_in(messages[asked[-1]]["content"])
    results = [each["content"] for each in messages[asked[-1] :] if each["role"] == "tool"]
    if script.turn not in (0, len(asked)) or not all(script.tag in each for each in results):
        # A server that leaves out history, or fails a tool, would otherwise only look faster.
        writer.write(_OPENING + _delta({"content": "incomplete"}) + _ending("stop", 1))
    elif len(results) < script.tools:
        writer.write(_OPENING + _tool_call(script, len(results)) + _ending("tool_calls", 0))
    elif script.gap_ms:
        writer.write(_OPENING)
        if script.gated:
            await gate.wait()
            await asyncio.sleep(random.uniform(0, script.gap_ms / 1000))  # Not all in step.
        await _send_stamps(writer, script)
        writer.write(_ending("stop", script.tokens))
    else:
        words = b"".join(_WORD_CHUNKS[word] for word in script.words)
        writer.write(_OPENING + words + _ending("stop", script.tokens))


async def serve(listener):
    gate = asyncio.Event()

    async def converse(reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.search(rb"(?i)content-length: *(\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                if head.startswith(b"POST /v1/chat/completions "):
                    await _complete(json.loads(body)["messages"], writer, gate)
                elif head.startswith(b"POST /v1/gate "):
                    gate.set()
                    writer.write(_EMPTY_REPLY)
                else:
                    writer.write(_NOT_FOUND)
                await writer.drain()

    server = await asyncio.start_server(converse, sock=listener, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    # Only with its protocol named does asyncio turn off Nagle's algorithm on what it accepts.
    asyncio.run(serve(socket.socket(proto=socket.IPPROTO_TCP, fileno=int(sys.argv[1]))))
