"""The asyncio client, against a real server."""

import asyncio

import pytest

from backstay.admin.v1 import actors_pb2
from backstay.agent.v1 import runs_pb2, sessions_pb2
from backstay.client import AsyncClient, OutputDelta, RunCompleted
from backstay.errors import BackstayError, Code
from backstay.memory.v1 import memories_pb2
from tests.client.messages import (
    NOT_ENDED,
    PATIENCE,
    RUN_ID,
    TOKEN,
    UNAVAILABLE,
    batch,
    completed,
    delta,
    output,
    raises,
    sequences,
)
from tests.client.server import SILENCE


@pytest.fixture
async def client(server):
    async with AsyncClient(server.address, TOKEN, memory_target=server.address) as client:
        yield client


async def collect(items):
    async with asyncio.timeout(PATIENCE):
        return [item async for item in items]


async def test_a_run_from_start_to_result_though_every_call_breaks_once(server, client):
    for method in ("CreateSession", "CreateRun", "GetRunResult"):
        server.script(method, UNAVAILABLE)
    server.script("CreateSession", sessions_pb2.CreateSessionResponse(session_id="s"))
    server.script("CreateRun", runs_pb2.CreateRunResponse(run={"run_id": RUN_ID}))
    server.script("WatchRun", batch(delta(1, "Hel")), batch(), UNAVAILABLE)
    server.script("WatchRun", batch(delta(3, "lo"), completed(4)))
    server.script("GetRunResult", output(b'{"text": "Hello"}'))

    run = await client.start("shop.chat", {}, session_id=await client.create_session())

    assert await collect(run.events()) == [
        OutputDelta("step-1", "Hel", run_id=RUN_ID, sequence=1),
        OutputDelta("step-1", "lo", run_id=RUN_ID, sequence=3),
        RunCompleted(run_id=RUN_ID, sequence=4),
    ]
    assert await run.result() == {"text": "Hello"}
    first, retry = server.requests["CreateRun"]
    assert (first, first.session_id) == (retry, "s")
    assert server.cursors == [0, 1]
    assert server.authorizations == {f"Bearer {TOKEN}"}


async def test_result_waits_for_the_end(server, client):
    server.script("WatchRun", batch(delta(1)), SILENCE)
    server.script("WatchRun", batch(completed(2)))
    server.script("GetRunResult", NOT_ENDED)
    server.script("GetRunResult", output(b"[1]"))
    run = client.run(RUN_ID)
    await anext(run.events())

    assert await run.result() == [1]
    assert server.cursors == [0, 0]
    assert [request.ending_only for request in server.requests["WatchRun"]] == [False, True]


async def test_status_and_cancel(server, client):
    server.script("GetRun", runs_pb2.GetRunResponse(run={"status": "RUN_STATUS_RUNNING"}))
    server.script("CancelRun", runs_pb2.CancelRunResponse(run={"status": "RUN_STATUS_CANCELLED"}))
    run = client.run(RUN_ID)

    assert await run.status() == "running"
    assert (await run.cancel("Too slow")).status == "cancelled"
    assert server.requests["CancelRun"][0].reason == "Too slow"


async def test_a_stream_resumes_on_a_restarted_server(server, client):
    server.script("WatchRun", batch(delta(1)), SILENCE)
    server.script("WatchRun", batch(completed(2)))
    events = client.run(RUN_ID).events()
    await anext(events)

    await server.stop()
    rest = asyncio.create_task(collect(events))
    with raises(Code.RUNTIME_UNAVAILABLE):  # The channel has now failed to connect.
        await client.create_actor("a")
    await server.start()

    assert sequences(await rest) == [2]
    assert server.cursors == [0, 1]


@pytest.mark.parametrize("code", [Code.FORBIDDEN, Code.INTERNAL])
async def test_a_refusal_ends_the_iteration(server, client, code):
    refusal = BackstayError(code, "Non, désolé.", request_id="request-9")
    server.script("WatchRun", batch(delta(1)), refusal)

    with raises(code) as caught:
        await collect(client.run(RUN_ID).events())
    assert vars(caught.value) == vars(refusal)


async def test_heartbeats_are_contact(server):
    for _ in range(3):
        server.script("WatchRun", batch(), UNAVAILABLE)
    server.script("WatchRun", batch(completed(1)), UNAVAILABLE)

    async with AsyncClient(server.address, TOKEN, retry_for=0) as client:
        assert sequences(await collect(client.run(RUN_ID).events())) == [1]
    assert server.cursors == [0, 0, 0, 0]


async def test_leaving_the_loop_cancels_the_stream_and_nothing_else(server, client):
    server.script("WatchRun", batch(delta(1)), SILENCE)

    async for _ in client.run(RUN_ID).events():
        await server.silent.wait()
        break

    await asyncio.wait_for(server.left.wait(), PATIENCE)
    assert list(server.requests) == ["WatchRun"]


@pytest.fixture(params=["stream", "unary call"])
async def waiting(request, server, client):
    """A task whose call has reached the server, which does not answer."""
    server.script("WatchRun", SILENCE)
    server.script("GetRun", SILENCE)
    run = client.run(RUN_ID)
    task = asyncio.create_task(collect(run.events()) if request.param == "stream" else run.info())
    await asyncio.wait_for(server.silent.wait(), PATIENCE)
    return task


async def test_cancelling_a_task_cancels_its_call(server, waiting):
    waiting.cancel()

    with pytest.raises(asyncio.CancelledError):
        await waiting
    await asyncio.wait_for(server.left.wait(), PATIENCE)


async def test_closing_the_client_is_an_error_for_those_who_wait(client, waiting):
    await client.close()

    with raises(Code.RUNTIME_UNAVAILABLE, "closed"):
        await waiting


async def test_closing_the_client_does_not_hide_a_cancellation(client, waiting):
    waiting.cancel()
    await client.close()

    with pytest.raises(asyncio.CancelledError):
        await waiting


async def test_a_listing_crosses_pages_even_empty_ones(server, client):
    page = memories_pb2.ListMemoriesResponse
    server.script("ListMemories", page(memories=[{"text": "a"}, {"text": "b"}], next_cursor="1"))
    server.script("ListMemories", page(next_cursor="2"))
    server.script("ListMemories", page(memories=[{"text": "c"}]))

    assert [memory.text for memory in await collect(client.list_memories())] == ["a", "b", "c"]
    assert [request.cursor for request in server.requests["ListMemories"]] == ["", "1", "2"]


async def test_a_deletion_whose_answer_was_lost_succeeds(server, client):
    server.script("DeleteMemory", UNAVAILABLE)
    server.script("DeleteMemory", BackstayError(Code.NOT_FOUND, "No such memory."))

    await client.delete_memory("m")
    with raises(Code.NOT_FOUND):
        await client.delete_memory("m")


async def test_a_client_may_be_made_before_its_loop(server):
    server.script("CreateActor", actors_pb2.CreateActorResponse(id="a", token="t"))

    async with await asyncio.to_thread(AsyncClient, server.address, TOKEN) as client:
        assert (await client.create_actor("a")).token == "t"
