"""The blocking client's unary calls, on a `grpc_testing` channel."""

from datetime import UTC, datetime

import grpc
import pytest

from backstay.admin.v1 import actors_pb2
from backstay.agent.v1 import runs_pb2, sessions_pb2
from backstay.client import Actor, Client, Memory, NewActor, RunInfo, SearchResult
from backstay.errors import BackstayError, Code
from backstay.memory.v1 import memories_pb2
from tests.client.messages import PATIENCE, RUN_ID, TOKEN, UNAVAILABLE, raises
from tests.client.wire import in_thread

NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)
CREATED = runs_pb2.CreateRunResponse(run={"run_id": RUN_ID})
NO_SUCH_MEMORY = BackstayError(Code.NOT_FOUND, "No such memory.")
QUEUED = runs_pb2.Run(
    run_id=RUN_ID,
    status=runs_pb2.RUN_STATUS_ACCEPTED,
    session_id="s",
    operation_key="shop.chat",
    blocked_by="run-0",
    created_at=NOON,
)
QUEUED_INFO = RunInfo(RUN_ID, "accepted", "s", "shop.chat", "run-0", NOON, None, None, None, "")

# What a user calls, the request that it sends, the response, and what the user gets.
EXCHANGES = [
    (
        lambda client: client.create_session(),
        sessions_pb2.CreateSessionRequest(),
        sessions_pb2.CreateSessionResponse(session_id="s"),
        "s",
    ),
    (
        lambda client: (
            client.start(
                "shop.chat", {"n": 1}, session_id="s", if_busy="interrupt", idempotency_key="k"
            ).run_id
        ),
        runs_pb2.CreateRunRequest(
            operation_key="shop.chat",
            input_json=b'{"n":1}',
            session_id="s",
            if_busy=runs_pb2.IF_BUSY_INTERRUPT,
            idempotency_key="k",
        ),
        CREATED,
        RUN_ID,
    ),
    (
        lambda client: client.run(RUN_ID).info(),
        runs_pb2.GetRunRequest(run_id=RUN_ID),
        runs_pb2.GetRunResponse(run=QUEUED),
        QUEUED_INFO,
    ),
    (
        lambda client: client.run(RUN_ID).status(),
        runs_pb2.GetRunRequest(run_id=RUN_ID),
        runs_pb2.GetRunResponse(run={"status": runs_pb2.RUN_STATUS_AWAITING_APPROVAL}),
        "awaiting-approval",
    ),
    (
        lambda client: client.run(RUN_ID).cancel("Too slow"),
        runs_pb2.CancelRunRequest(run_id=RUN_ID, reason="Too slow"),
        runs_pb2.CancelRunResponse(run=QUEUED),
        QUEUED_INFO,
    ),
    (
        lambda client: client.update_actor("a", roles=["clerk"]),
        actors_pb2.UpdateActorRequest(id="a", roles=["clerk"], update_mask={"paths": ["roles"]}),
        actors_pb2.UpdateActorResponse(actor={"id": "a", "tenant": "t", "roles": ["clerk"]}),
        Actor("a", "t", ("clerk",)),
    ),
    (
        lambda client: client.create_memory("Metric units"),
        memories_pb2.CreateMemoryRequest(
            kind=memories_pb2.MEMORY_KIND_USER_PREFERENCE, text="Metric units"
        ),
        memories_pb2.CreateMemoryResponse(memory_id="m"),
        "m",
    ),
    (
        lambda client: client.search_memories("units", limit=3),
        memories_pb2.SearchMemoriesRequest(query="units", limit=3),
        memories_pb2.SearchMemoriesResponse(results=[{"memory_id": "m", "text": "t", "score": 2}]),
        [SearchResult("m", "t", 2.0)],
    ),
    (
        lambda client: client.delete_memory("m"),
        memories_pb2.DeleteMemoryRequest(memory_id="m"),
        memories_pb2.DeleteMemoryResponse(),
        None,
    ),
]


@pytest.mark.parametrize("outage", [UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED])
@pytest.mark.parametrize(("call", "sent", "response", "expected"), EXCHANGES)
def test_a_call_is_repeated_unchanged_with_its_token_and_deadline(
    client, wire, outage, call, sent, response, expected
):
    method = sent.DESCRIPTOR.name.removesuffix("Request")
    result = in_thread(call, client)

    assert wire.answer(method, outage) == sent
    assert wire.answer(method, response) == sent
    assert result.result(PATIENCE) == expected
    assert wire.timeouts == [7, 7]
    assert [each["authorization"] for each in wire.metadata] == [f"Bearer {TOKEN}"] * 2


def test_a_made_up_key_lasts_for_the_retries_of_one_start(client, wire):
    runs = in_thread(lambda: [client.start("shop.chat", {}) for _ in range(2)])
    draining = BackstayError(Code.RUNTIME_UNAVAILABLE, "Draining.")

    first, retry, second = (wire.answer("CreateRun", each) for each in (draining, CREATED, CREATED))

    assert len(runs.result(PATIENCE)) == 2
    assert first.idempotency_key == retry.idempotency_key != second.idempotency_key
    assert (first.if_busy, first.HasField("session_id")) == (runs_pb2.IF_BUSY_QUEUE, False)


@pytest.mark.parametrize(
    "refusal",
    [
        BackstayError(Code.FORBIDDEN, "You lack shop.chat.", request_id="request-9"),
        BackstayError(Code.RATE_LIMITED, "Slow down."),
        BackstayError(Code.RUN_CONFLICT, "The session is busy.", retryable=True),
        BackstayError(Code.RUNTIME_UNAVAILABLE, "Gone for good.", retryable=False),
        BackstayError("NEWER_CODE", "From a newer server."),
    ],
)
def test_a_refusal_arrives_whole_and_is_not_retried(client, wire, refusal):
    run = in_thread(client.start, "shop.chat", {})
    wire.answer("CreateRun", refusal)

    assert vars(run.exception(PATIENCE)) == vars(refusal)


def test_without_retries_the_first_outage_is_the_error(wire):
    session = in_thread(Client(wire, TOKEN, retry_for=0).create_session)
    wire.answer("CreateSession", UNAVAILABLE)

    error = session.exception(PATIENCE)
    assert (error.code, error.retryable) == (Code.RUNTIME_UNAVAILABLE, True)


def test_create_actor_gives_a_token_that_no_repr_shows(client, wire):
    actor = in_thread(client.create_actor, "a", roles=["clerk"], tenant="t")
    request = wire.answer("CreateActor", actors_pb2.CreateActorResponse(id="a", token=TOKEN))

    assert request == actors_pb2.CreateActorRequest(id="a", tenant="t", roles=["clerk"])
    assert actor.result(PATIENCE) == NewActor("a", TOKEN)
    assert TOKEN not in repr([actor.result(), client, vars(client), vars(client.run(RUN_ID))])


def test_create_actor_is_never_repeated(client, wire):
    actor = in_thread(client.create_actor, "a")
    wire.answer("CreateActor", UNAVAILABLE)

    assert actor.exception(PATIENCE).code == Code.RUNTIME_UNAVAILABLE


def test_deleting_a_missing_memory_is_an_error(client, wire):
    deletion = in_thread(client.delete_memory, "m")
    wire.answer("DeleteMemory", NO_SUCH_MEMORY)

    assert deletion.exception(PATIENCE).code == Code.NOT_FOUND


def test_a_deletion_whose_answer_was_lost_succeeds(client, wire):
    deletion = in_thread(client.delete_memory, "m")
    wire.answer("DeleteMemory", UNAVAILABLE)
    wire.answer("DeleteMemory", NO_SUCH_MEMORY)

    assert deletion.exception(PATIENCE) is None


def test_a_listing_fetches_each_page_when_it_is_needed(client, wire):
    def page(memory_id, **more):
        memory = {"memory_id": memory_id, "kind": 1, "text": "t", "created_at": NOON}
        return memories_pb2.ListMemoriesResponse(memories=[memory], **more)

    memories = client.list_memories(page_size=1)
    first = in_thread(next, memories)
    request = wire.answer("ListMemories", page("m2", next_cursor="c"))
    assert request == memories_pb2.ListMemoriesRequest(limit=1)
    memory = first.result(PATIENCE)
    assert isinstance(memory, Memory)
    assert (memory.memory_id, memory.kind, memory.created_at) == ("m2", "user-preference", NOON)

    rest = in_thread(list, memories)
    for outcome in (UNAVAILABLE, page("m1")):
        request = wire.answer("ListMemories", outcome)
        assert request == memories_pb2.ListMemoriesRequest(limit=1, cursor="c")
    assert [memory.memory_id for memory in rest.result(PATIENCE)] == ["m1"]


def test_memory_calls_need_their_own_address(wire):
    with raises(Code.INVALID_INPUT, "memory_target"):
        Client(wire, TOKEN).create_memory("Metric units")


def test_a_closed_client_says_so(client):
    client.close()

    with raises(Code.RUNTIME_UNAVAILABLE, "closed"):
        client.create_session()
