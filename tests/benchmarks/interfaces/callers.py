"""One class for each interface.

`ask` starts a run and gives its answer, streamed wherever the interface can. `watch` gives the
pieces of a run's text, where the interface can follow a run that is under way.
"""

import asyncio
import json
import subprocess
import sys
import uuid
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import aiohttp
import grpc
import httpx
import openai
from a2a.client import ClientConfig, create_client
from a2a.types import a2a_pb2 as a2a

from backstay import AsyncClient
from backstay.agent.v1 import runs_pb2, runs_pb2_grpc
from backstay.local.programs import node_bin
from tests.mcp_protocol.clients import connected
from tests.support.mesh import BACKSTAY, clean_environment
from tests.support.npm import node_environment

_ROOT = Path(__file__).parents[3]
_LONGEST_LINE = 2**24


async def _joined(pieces):
    return "".join([piece async for piece in pieces])


class Caller(AsyncExitStack):
    takes_history = False

    def __init__(self, mesh, token):
        super().__init__()
        self.mesh, self.token = mesh, token
        self.headers = {"authorization": f"Bearer {token}"}

    async def __aenter__(self):
        await self.connect()
        return self

    async def connect(self):
        pass


class Follower(Caller):
    takes_history = True

    async def ask(self, operation, message, history=()):
        return await _joined(self.watch(await self.start(operation, message, history)))

    async def watch_together(self, run_id, count):
        """Gives what each subscriber has next, once all have it."""
        streams = [self.watch(run_id) for _ in range(count)]
        while any(pieces := await asyncio.gather(*(anext(each, None) for each in streams))):
            yield pieces


class Rest(Follower):
    async def connect(self):
        self._http = await self.enter_async_context(
            aiohttp.ClientSession(
                self.mesh.url,
                headers=self.headers,
                raise_for_status=True,
                read_bufsize=_LONGEST_LINE,
            )
        )

    async def start(self, operation, message, history=()):
        earlier = [{"role": role, "text": text} for role, text in history]
        body = {"operationKey": operation, "input": {"message": message}, "history": earlier}
        key = {"Idempotency-Key": uuid.uuid4().hex}
        return (await self.call("POST", "/api/agent/runs", json=body, headers=key))["runId"]

    async def watch(self, run_id):
        async with self._http.get(f"/api/agent/runs/{run_id}/events") as response:
            async for line in response.content:
                event = json.loads(line[6:]) if line.startswith(b"data: ") else {}
                if event.get("type") == "output.delta":
                    yield event["text"]

    async def call(self, method, path, **options):
        async with self._http.request(method, path, **options) as response:
            return await response.json()


class Grpc(Follower):
    async def connect(self):
        address, options = self.mesh.address("agent-server"), [("grpc.enable_http_proxy", 0)]
        channel = await self.enter_async_context(grpc.aio.insecure_channel(address, options))
        self._runs = runs_pb2_grpc.RunServiceStub(channel)

    async def start(self, operation, message, history):
        request = runs_pb2.CreateRunRequest(
            operation_key=operation,
            input_json=json.dumps({"message": message}, ensure_ascii=False).encode(),
            idempotency_key=uuid.uuid4().hex,
            history=[{"role": f"HISTORY_ROLE_{r.upper()}", "text": text} for r, text in history],
        )
        return (await self._runs.CreateRun(request, metadata=[*self.headers.items()])).run.run_id

    async def watch(self, run_id):
        request = runs_pb2.WatchRunRequest(run_id=run_id)
        async for page in self._runs.WatchRun(request, metadata=[*self.headers.items()]):
            for event in page.events:
                if event.HasField("output_delta"):
                    yield event.output_delta.text


class Python(Follower):
    async def connect(self):
        client = AsyncClient.local(self.mesh.data_dir, self.token)
        self._client = await self.enter_async_context(client)

    async def start(self, operation, message, history):
        return (await self._client.start(operation, {"message": message}, history=history)).run_id

    async def watch(self, run_id):
        async for event in self._client.run(run_id).events():
            if event.type == "output.delta":
                yield event.text


class TypeScript(Caller):
    """One Node process, which is told what to do over a pipe."""

    async def connect(self):
        if not (_ROOT / "web/client/dist").exists():
            build = [sys.executable, _ROOT / "scripts/build-web", "build-client"]
            await asyncio.to_thread(subprocess.run, build, check=True, stdout=sys.stderr)
        variables = {"BACKSTAY_URL": self.mesh.url, "BACKSTAY_TOKEN": self.token}
        self._node = await asyncio.create_subprocess_exec(
            node_bin() / "node",
            Path(__file__).with_name("caller.mjs"),
            env=node_environment(self.mesh.data_dir.parent, **variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            limit=_LONGEST_LINE,
        )
        self.push_async_callback(self._node.wait)
        self.callback(self._node.stdin.close)

    async def ask(self, operation, message):
        return await _joined(self._order("ask", operation, message))

    def watch_together(self, run_id, count):
        return self._order("watchTogether", run_id, count)

    async def _order(self, *words):
        self._node.stdin.write(json.dumps(words).encode() + b"\n")
        while (reply := json.loads(await self._node.stdout.readline())) is not None:
            yield reply


class Cli(Caller):
    """A new process for each run, as a script would start."""

    async def ask(self, operation, message):
        finished = await asyncio.to_thread(
            subprocess.run,
            [*BACKSTAY, "run", operation, "-", "--data-dir", self.mesh.data_dir],
            env=clean_environment(BACKSTAY_TOKEN=self.token),
            input=message.encode(),
            stdout=subprocess.PIPE,
            check=True,
        )
        return finished.stdout.decode().removesuffix("\n")


class OpenAi(Caller):
    takes_history = True

    async def connect(self):
        http = openai.DefaultAsyncHttpxClient(trust_env=False)
        url = f"{self.mesh.url}/v1"
        client = openai.AsyncOpenAI(base_url=url, api_key=self.token, http_client=http)
        self._client = await self.enter_async_context(client)

    async def ask(self, operation, message, history=()):
        messages = [{"role": r, "content": text} for r, text in (*history, ("user", message))]
        chunks = await self._client.chat.completions.create(
            model=operation, messages=messages, stream=True
        )
        return await _joined(chunk.choices[0].delta.content or "" async for chunk in chunks)


class Mcp(Caller):
    async def connect(self):
        self._client = await self.enter_async_context(connected(self.mesh.url, self.token))

    async def ask(self, operation, message):
        result = await self._client.call_tool(operation.replace(".", "__"), {"message": message})
        return result.content[0].text


class A2a(Follower):
    takes_history = False

    async def connect(self):
        limits = httpx.Limits(max_connections=None)
        http = httpx.AsyncClient(headers=self.headers, timeout=60, trust_env=False, limits=limits)
        config = ClientConfig(httpx_client=await self.enter_async_context(http))
        self._create = partial(create_client, client_config=config)
        self._agents = {}

    async def ask(self, operation, message):
        parts = [a2a.Part(text=message)]
        said = a2a.Message(message_id=uuid.uuid4().hex, role=a2a.ROLE_USER, parts=parts)
        events = (await self._agent(operation)).send_message(a2a.SendMessageRequest(message=said))
        return await _joined(self._pieces(events))

    async def watch(self, run_id):
        events = (await self._agent("desk.chat")).subscribe(a2a.SubscribeToTaskRequest(id=run_id))
        async for piece in self._pieces(events):
            yield piece

    async def _agent(self, operation):
        if operation not in self._agents:
            self._agents[operation] = await self._create(f"{self.mesh.url}/a2a/{operation}")
        return self._agents[operation]

    @staticmethod
    async def _pieces(events):
        async for event in events:
            artifacts = [*event.task.artifacts, event.artifact_update.artifact]
            if text := "".join(part.text for each in artifacts for part in each.parts):
                yield text


CALLERS = {
    "REST": Rest,
    "gRPC": Grpc,
    "Python": Python,
    "TypeScript": TypeScript,
    "CLI": Cli,
    "OpenAI": OpenAi,
    "MCP": Mcp,
    "A2A": A2a,
}
