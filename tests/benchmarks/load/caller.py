"""REST and SSE, at as little cost as may be. It retries nothing: any failure ends a benchmark."""

import json
import time
import uuid
from contextlib import asynccontextmanager

import aiohttp

from tests.benchmarks.load.script import STAMP

HEARTBEAT = b"heartbeat"


class Caller:
    def __init__(self, http):
        self.http = http

    async def post(self, path, body):
        key = {"Idempotency-Key": uuid.uuid4().hex}
        async with self.http.post(path, json=body, headers=key) as reply:
            assert reply.ok, f"{path} gave {reply.status}: {await reply.text()}"
            return await reply.json()

    async def new_session(self):
        return (await self.post("/api/agent/sessions", {}))["sessionId"]

    async def start(self, script, session_id=None, operation="bench.chat"):
        body = {"operationKey": operation, "input": {"message": script.prompt}}
        body |= {"sessionId": session_id} if session_id else {}
        return await self.post("/api/agent/runs", body)

    @asynccontextmanager
    async def stream(self, run, after=0):
        """Each event's type and undecoded data. Leaving before the end drops the connection."""
        cursor = {"Last-Event-ID": str(after)} if after else None
        async with self.http.get(run["eventsUrl"], headers=cursor, raise_for_status=True) as reply:
            yield _events(reply.content)

    async def turn(self, script, session_id, lags=None):
        """Milliseconds to the first text, and to the end."""
        began, answer = time.perf_counter(), Answer(lags)
        async with self.stream(await self.start(script, session_id)) as events:
            await answer.read(events)
        ended = time.perf_counter()
        answer.check(script)
        return 1000 * (answer.first_at - began), 1000 * (ended - began)


class Answer:
    """What one subscriber has been sent. `lags` gets each token's, in milliseconds."""

    def __init__(self, lags=None):
        self.text = ""
        self.first_at = None
        self.last_type = None
        self.heartbeats = 0
        self._lags = lags

    async def read(self, events, until=None):
        """Gives the first event of the type `until`, or else reads to the end."""
        async for kind, data in events:
            if kind == HEARTBEAT:
                self.heartbeats += 1
                continue
            self.last_type = kind
            if kind == b"output.delta":
                self._add(json.loads(data)["text"])
            if kind == until:
                return json.loads(data)
        assert not until, f"The stream ended with {self.last_type}, before any {until}."
        return None

    def check(self, script):
        assert self.last_type == b"run.completed", f"The stream ended with {self.last_type}."
        script.check(self.text)

    def _add(self, text):
        self.first_at = self.first_at or time.perf_counter()
        self.text += text
        if self._lags is not None:
            now = time.time()
            self._lags += (1000 * now - int(sent) / 1000 for sent in STAMP.findall(text))


async def _events(lines):
    kind = None
    async for line in lines:
        if line.startswith(b"event:"):
            kind = line[6:].strip()
        elif line.startswith(b"data:"):
            yield kind, line[5:]
        elif line.startswith(b":"):
            yield HEARTBEAT, b""


@asynccontextmanager
async def calling(url, token):
    async with aiohttp.ClientSession(
        url,
        headers={"Authorization": f"Bearer {token}"},
        connector=aiohttp.TCPConnector(limit=0),
        # Heartbeats would keep a read from ever timing out on a run that is stuck.
        timeout=aiohttp.ClientTimeout(total=600),
        read_bufsize=2**22,
    ) as http:
        yield Caller(http)
