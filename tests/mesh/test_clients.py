"""The Python clients, and the generated stubs alone, against the real mesh."""

import asyncio
import inspect
import json
import threading
import uuid

import grpc
import pytest
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status
from pydantic import BaseModel

from backstay import AsyncClient, Client
from backstay.admin.v1 import actors_pb2, actors_pb2_grpc
from backstay.agent.v1 import runs_pb2, runs_pb2_grpc, sessions_pb2, sessions_pb2_grpc
from backstay.client import OutputDelta
from backstay.errors import BackstayError
from tests.support.api import Run
from tests.support.runs import conversation
from tests.support.scripted_model import END, calls, fails, says


class Ticket(BaseModel):
    body: str
    card_number: str


class Verdict(BaseModel):
    team: str
    confidence: float


async def got(value):
    """Lets one test drive either client."""
    return await value if inspect.isawaitable(value) else value


async def each(items):
    if inspect.isasyncgen(items):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


@pytest.fixture(params=[Client, AsyncClient])
async def connect(request, mesh, member):
    clients = []

    def connect(token=member.token, **options):
        clients.append(request.param.local(mesh.data_dir, token, **options))
        return clients[-1]

    yield connect
    for client in clients:
        await got(client.close())


async def test_a_client_sees_what_rest_sees(connect, member, model):
    client = connect()
    script = model.script(calls(("probe__echo", {"text": "a"})), says("Ha", END), says("你好\x00"))
    session_id = await got(client.create_session())

    run = await got(client.start("probe.chat", {"message": script.tag}, session_id=session_id))

    events = [event async for event in each(run.events())]
    over_rest = Run(member, {"runId": run.run_id, "sessionId": session_id}).events()
    assert [(event.sequence, event.type) for event in events] == [
        (event["sequence"], event["type"]) for event in over_rest
    ]
    assert [event.text for event in events if isinstance(event, OutputDelta)] == ["Ha", "你好\x00"]
    assert (events[1].usage.input_tokens, events[1].usage.cached_tokens) == (10, None)
    assert [event async for event in each(run.events(events[3].sequence))] == events[4:]
    assert await got(client.run(run.run_id).result()) == {"text": "你好\x00"}
    info = await got(run.info())
    assert (info.status, info.session_id, info.blocked_by) == ("completed", session_id, None)


async def test_models_go_in_and_come_out(connect, model):
    client = connect()
    script = model.script(says("Hi."), says('{"team": "billing", "confidence": 0.5}'))

    triage = await got(client.start("kit.triage", Ticket(body=script.tag, card_number="1")))
    assert await got(triage.result()) == {"text": "Hi."}
    classify = await got(client.start("kit.classify", {"message": script.tag}))
    assert await got(classify.result(Verdict)) == Verdict(team="billing", confidence=0.5)


async def test_a_stream_is_replaced_at_its_deadline_with_no_gap_or_repeat(connect, model):
    gate = threading.Event()
    script = model.script(says("One, ", gate, "two."))
    run = await got(connect(stream_timeout=0.2).start("probe.chat", {"message": script.tag}))
    opener = threading.Timer(0.7, gate.set)  # After several streams have come and gone.

    events = []
    async for event in each(run.events()):
        events.append(event)
        if len(events) == 2:
            opener.start()

    assert events == [event async for event in each(connect().run(run.run_id).events())]
    assert [event.text for event in events if isinstance(event, OutputDelta)] == ["One, ", "two."]


async def test_refusals_failures_and_cancels_are_errors_with_their_codes(connect, model):
    async def error_of(call, *arguments, **options):
        with pytest.raises(BackstayError) as caught:
            await got(call(*arguments, **options))
        return caught.value.code, caught.value.retryable

    client = connect()
    held = {"message": model.script(says("Never", after=threading.Event())).tag}
    run = await got(client.start("probe.chat", held, idempotency_key="once"))
    busy = {"session_id": (await got(run.info())).session_id, "if_busy": "reject"}
    failing = await got(client.start("probe.chat", {"message": model.script(fails(401)).tag}))

    assert (
        await got(client.start("probe.chat", held, idempotency_key="once"))
    ).run_id == run.run_id
    assert await error_of(client.start, "probe.chat", held, **busy) == ("RUN_CONFLICT", True)
    assert await error_of(client.start, "probe.none", held) == ("OPERATION_NOT_FOUND", False)
    assert await error_of(client.start, "probe.chat", {}) == ("INVALID_INPUT", False)
    assert await error_of(client.run(str(uuid.uuid4())).result) == ("NOT_FOUND", False)
    assert await error_of(connect("wrong").create_session) == ("UNAUTHENTICATED", False)
    assert await error_of(failing.result) == ("PROVIDER_REJECTED", False)
    assert (await got(run.cancel("Enough"))).status == "cancelled"
    assert await error_of(run.result) == ("RUN_CANCELLED", False)
    assert [event async for event in each(run.events())][-1].reason == "Enough"


async def test_actors_and_memories(connect):
    admin = connect(None)
    made = await got(admin.create_actor(f"actor-{uuid.uuid4().hex}"))
    assert list((await got(admin.update_actor(made.id, roles=["talker"]))).roles) == ["talker"]
    client = connect(made.token)

    ids = [await got(client.create_memory(f"Likes {drink}")) for drink in ("tea", "milk", "water")]
    await got(client.delete_memory(ids[1]))

    listed = [memory.memory_id async for memory in each(client.list_memories(page_size=1))]
    assert listed == [ids[2], ids[0]]
    (found,) = await got(client.search_memories("tea", limit=1))
    assert found.text == "Likes tea"


async def test_the_largest_answer_arrives(connect, model):
    text = "\x01" * 2**21  # Six times as long once it is JSON.
    script = model.script(says(*[text[: 2**16]] * 32))

    run = await got(connect().start("probe.chat", {"message": script.tag}))

    assert await got(run.result()) == {"text": text}


async def test_one_async_client_follows_many_runs_at_once(mesh, model):
    async def ask(number):
        run = await client.start("probe.chat", {"message": model.script(says(f"#{number}")).tag})
        return (await run.result())["text"]

    async with AsyncClient.local(mesh.data_dir) as client:
        answers = await asyncio.gather(*map(ask, range(150)))

    assert answers == [f"#{number}" for number in range(150)]


def test_the_generated_stubs_alone_do_the_whole_job(mesh, model):
    def as_holder_of(token):
        return {"metadata": [("authorization", f"Bearer {token}")], "timeout": 20}

    script = model.script(
        calls(("probe__echo", {"text": "a"})), says("It is a."), says("Hm", threading.Event())
    )
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(mesh.address("agent-server"), options) as channel:
        actor = actors_pb2_grpc.ActorServiceStub(channel).CreateActor(
            actors_pb2.CreateActorRequest(id=f"actor-{uuid.uuid4().hex}", roles=["member"]),
            **as_holder_of(mesh.admin.token),
        )
        mine, runs = as_holder_of(actor.token), runs_pb2_grpc.RunServiceStub(channel)
        session = sessions_pb2_grpc.SessionServiceStub(channel).CreateSession(
            sessions_pb2.CreateSessionRequest(), **mine
        )

        def start(key):
            request = runs_pb2.CreateRunRequest(
                operation_key="probe.chat",
                input_json=json.dumps({"message": script.tag}).encode(),
                idempotency_key=key,
                session_id=session.session_id,
            )
            return runs.CreateRun(request, **mine).run.run_id

        def kinds(run_id):
            for page in runs.WatchRun(runs_pb2.WatchRunRequest(run_id=run_id), **mine):
                yield from (event.WhichOneof("kind") for event in page.events)

        first = start("first")
        assert list(kinds(first)) == [
            *("run_started", "usage_reported", "tool_requested", "tool_completed"),
            *("output_delta", "usage_reported", "run_completed"),
        ]
        assert start("first") == first
        result = runs.GetRunResult(runs_pb2.GetRunResultRequest(run_id=first), **mine)
        assert json.loads(result.output_json) == {"text": "It is a."}

        ending = runs.WatchRun(runs_pb2.WatchRunRequest(run_id=first, ending_only=True), **mine)
        assert [event.WhichOneof("kind") for page in ending for event in page.events] == [
            "run_completed"
        ]

        second = start("second")
        watching = kinds(second)
        assert [next(watching), next(watching)] == ["run_started", "output_delta"]
        assert ("assistant", "It is a.") in conversation(script.requests[2])
        with pytest.raises(grpc.RpcError) as too_early:
            runs.GetRunResult(runs_pb2.GetRunResultRequest(run_id=second), **mine)
        info = ErrorInfo()
        assert rpc_status.from_call(too_early.value).details[0].Unpack(info)
        assert (info.reason, info.metadata["retryable"]) == ("RUN_CONFLICT", "true")

        runs.CancelRun(runs_pb2.CancelRunRequest(run_id=second), **mine)
        assert list(watching) == ["usage_reported", "run_cancelled"]
        state = runs.GetRun(runs_pb2.GetRunRequest(run_id=second), **mine).run
        assert state.status == runs_pb2.RUN_STATUS_CANCELLED
