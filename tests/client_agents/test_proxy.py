"""What only a loop that makes many requests within one run asks of the proxy."""

import asyncio
import threading
from contextlib import aclosing

import msgspec
import pytest

from agent_server.proxy import ModelProxy
from backstay.internal.store.v1.changes_pb2 import Lease
from backstay.internal.store.v1.directory_pb2 import ReadDirectoryResponse, ReadReleaseResponse
from backstay.shared.capacity import Capacity
from backstay.shared.chat_completions import ChatRequest, Message
from backstay.shared.chat_completions.requests import (
    CalledFunction,
    Function,
    OfferedTool,
    ToolCall,
)
from backstay.shared.directory import Directory
from backstay.shared.models import ModelClient
from backstay.shared.release import Deployment, Operation, Release
from backstay.shared.runner.engine import ActiveRun
from tests.support.scripted_model import calls, says


class Store:
    """A directory of one actor, and a log that keeps what it is given."""

    def __init__(self, release):
        self.release, self.events = release, []

    async def read_directory(self, _):
        actor = {"actor": {"id": "owner", "tenant": "default"}}
        return ReadDirectoryResponse(revision=1, release_digest="d", actors=[actor], last=True)

    async def read_release(self, _):
        return ReadReleaseResponse(release_json=msgspec.json.encode(self.release))

    def add(self, *events, **_):
        self.events += events

    async def commit(self, *events, **_):
        self.events += events

    def steps(self, kind):
        return [getattr(each, kind).step_id for each in self.events if each.HasField(kind)]


@pytest.fixture
def run(model):
    operation = Operation(key="shop.chat", permission="", instructions="", route="fast")
    release = Release(
        operations={operation.key: operation},
        deployments={"main": Deployment(name="main", endpoint=model.url, model="small")},
        routes={"fast": ("main",)},
    )
    store, lease = Store(release), Lease(run_id="run", actor_id="owner", epoch=2, seconds_left=60)
    return ActiveRun(lease, store, Directory(store), release, operation, None, None)


@pytest.fixture
async def proxy(run):
    async with ModelClient() as models:
        yield ModelProxy(models, Capacity(lambda: 1)).of(run)


async def test_requests_overlap_and_one_that_is_dropped_is_settled(run, proxy, model):
    held, quick = model.script(says("It is ", threading.Event())), model.script(says("Blue."))

    async with aclosing(proxy.stream(ChatRequest([Message("user", held.tag)]))) as parts:
        assert await anext(parts) == "It is "
        *texts, reply = [p async for p in proxy.stream(ChatRequest([Message("user", quick.tag)]))]

    assert "".join(texts) == reply.text == "Blue."
    assert await asyncio.to_thread(held.disconnected.wait, 30)
    assert run.log.steps("model_requested") == ["request-2-1", "request-2-2"]
    assert run.log.steps("usage_reported") == ["request-2-2", "request-2-1"]


async def test_a_loop_gets_its_own_names_and_the_provider_its_reasoning(proxy, model):
    script = model.script(calls({"reasoning_content": "Hm."}, ("files__read", {}, "")), says("Ok."))
    request = ChatRequest(
        [Message("user", script.tag)], tools=[OfferedTool("function", Function("files.read"))]
    )

    reply = (await proxy.answer(request)).reply
    (call,) = reply.calls
    made = ToolCall(call.provider_id, CalledFunction(call.name, "{"))
    request.messages += [Message("assistant", None, [made]), Message("tool", "a", None, made.id)]
    await proxy.answer(request)

    assert (call.name, reply.reasoning_json) == ("files.read", None)
    assert script.requests[1]["messages"][1]["reasoning_content"] == "Hm."
