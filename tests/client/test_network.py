"""What only a real connection shows: deadlines, sizes, replicas, proxies and credentials."""

import asyncio
import inspect
import json

import grpc
import pytest

from backstay.agent.v1 import sessions_pb2
from backstay.client import AsyncClient, Client
from backstay.client.targets import MAX_MESSAGE_BYTES, is_loopback
from backstay.errors import Code
from backstay.memory.v1 import memories_pb2
from tests.client.messages import (
    PATIENCE,
    RUN_ID,
    TOKEN,
    batch,
    completed,
    delta,
    output,
    raises,
    sequences,
)
from tests.client.server import SILENCE
from tests.client.wire import in_thread

SESSION = sessions_pb2.CreateSessionResponse(session_id="s")


async def do(function, *args):
    """Calls either client without blocking the server's loop. Iterators are read to their end."""
    async with asyncio.timeout(PATIENCE):
        if inspect.iscoroutinefunction(function):
            return await function(*args)
        if inspect.isasyncgenfunction(function):
            return [item async for item in function(*args)]
        if inspect.isgeneratorfunction(function):
            function, args = list, [function(*args)]
        return await asyncio.wrap_future(in_thread(function, *args))


@pytest.fixture(params=[Client, AsyncClient])
async def connect(request):
    clients = []

    def connect(target=None, *, data_dir=None, **options):
        kind = request.param
        client = kind.local(data_dir, **options) if data_dir else kind(target, TOKEN, **options)
        clients.append(client)
        return client

    yield connect
    for client in clients:
        await do(client.close)


async def test_a_call_that_gets_no_answer_is_repeated(server, connect):
    server.script("CreateSession", SILENCE)
    server.script("CreateSession", SESSION)

    assert await do(connect(server.address, timeout=0.3).create_session) == "s"


async def test_a_silent_stream_is_replaced(server, connect):
    server.script("WatchRun", batch(delta(1)), SILENCE)
    server.script("WatchRun", SILENCE)
    server.script("WatchRun", batch(delta(1), completed(2)))

    events = await do(connect(server.address, stream_timeout=0.3).run(RUN_ID).events)

    assert sequences(events) == [1, 2]


async def test_lasting_silence_is_a_retryable_error(server, connect):
    server.script("WatchRun", SILENCE)

    with raises(Code.RUNTIME_UNAVAILABLE, "Gave up") as caught:
        await do(connect(server.address, stream_timeout=0.1, retry_for=0.2).run(RUN_ID).events)
    assert caught.value.retryable


async def test_a_stopped_server_is_named_in_the_error(server, connect):
    await server.stop()

    with raises(Code.RUNTIME_UNAVAILABLE, f"Gave up on {server.address} after 0.2 s"):
        await do(connect(server.address, retry_for=0.2).create_session)


async def test_closing_ends_a_stream_that_is_being_read(server, connect):
    server.script("WatchRun", SILENCE)
    client = connect(server.address)
    events = asyncio.create_task(do(client.run(RUN_ID).events))
    await asyncio.wait_for(server.silent.wait(), PATIENCE)

    await do(client.close)

    with raises(Code.RUNTIME_UNAVAILABLE, "closed"):
        await events


async def test_a_message_may_reach_16_mib(server, connect):
    text = "x" * (16 * 2**20 - 100)
    server.script("GetRunResult", output(json.dumps(text).encode()))
    client = connect(server.address)

    assert len(await do(client.run(RUN_ID).result)) == len(text)
    with raises(Code.PAYLOAD_TOO_LARGE):
        await do(client.start, "shop.chat", "x" * MAX_MESSAGE_BYTES)


async def test_credentials_are_used(start_server, connect):
    server = await start_server(grpc.local_server_credentials())
    server.script("CreateSession", SESSION)
    credentials = grpc.local_channel_credentials()

    assert await do(connect(server.address, credentials=credentials).create_session) == "s"
    with raises(Code.RUNTIME_UNAVAILABLE):  # TLS, which this server does not speak.
        tls = grpc.ssl_channel_credentials()
        await do(connect(server.address, credentials=tls, retry_for=0).create_session)


async def test_a_token_goes_to_another_machine_unencrypted_only_on_request(
    server, connect, monkeypatch
):
    monkeypatch.setattr("backstay.client.connection.is_loopback", lambda _: False)
    server.script("CreateSession", SESSION)

    with raises(Code.RUNTIME_UNAVAILABLE, "If it serves no TLS, pass `insecure=True`"):
        await do(connect(server.address, retry_for=0).create_session)
    assert server.authorizations == set()
    assert await do(connect(server.address, insecure=True).create_session) == "s"


async def test_a_borrowed_channel_stays_open(server):
    server.script("CreateSession", SESSION)

    async with grpc.aio.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as shared:
        for token in ("one", "two"):
            async with AsyncClient(shared, token) as client:
                await client.create_session()
    assert server.authorizations == {"Bearer one", "Bearer two"}


def write_mesh(data_dir, agents, memories):
    services = {"agent-server": agents, "memory-service": memories}
    addresses = {name: [each.address for each in servers] for name, servers in services.items()}
    mesh = {"adminToken": "admin-token", "grpc": addresses, "pids": {}}
    (data_dir / "mesh.json").write_text(json.dumps(mesh))


async def test_a_local_client_balances_over_the_live_replicas(start_server, connect, tmp_path):
    *agents, memory = [await start_server() for _ in range(3)]
    for agent in agents:
        agent.script("CreateSession", sessions_pb2.CreateSessionResponse(session_id=agent.address))
    memory.script("CreateMemory", memories_pb2.CreateMemoryResponse(memory_id="m"))
    write_mesh(tmp_path, agents, [memory])
    client = connect(data_dir=tmp_path)

    answered = set()
    async with asyncio.timeout(PATIENCE):
        while len(answered) < 2:
            answered.add(await do(client.create_session))
    await agents[0].stop()

    assert {await do(client.create_session) for _ in range(4)} == {agents[1].address}
    assert await do(client.create_memory, "Metric units") == "m"
    assert agents[1].authorizations == memory.authorizations == {"Bearer admin-token"}


async def test_a_local_client_takes_another_token(server, connect, tmp_path):
    server.script("CreateSession", SESSION)
    write_mesh(tmp_path, [server], [server])

    await do(connect(data_dir=tmp_path, token="mine").create_session)

    assert server.authorizations == {"Bearer mine"}
    with raises(Code.INVALID_INPUT, "token"):  # An unset variable must not make anyone admin.
        connect(data_dir=tmp_path, token="")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ('{"adminToken": "admin-token", ', "damaged"),
        ('{"grpc": {}}', "adminToken"),
        ('{"adminToken": "admin-token", "grpc": {"agent-server": []}}', "no agent-server"),
    ],
)
def test_no_mesh_is_a_clear_error(tmp_path, content, cause):
    if content:
        (tmp_path / "mesh.json").write_text(content)

    with raises(Code.RUNTIME_UNAVAILABLE, f"{cause}.*`backstay serve`") as caught:
        Client.local(tmp_path)
    assert "admin-token" not in str(caught.value)


async def test_loopback_does_not_go_through_an_ambient_proxy(server, connect, monkeypatch):
    server.script("CreateSession", SESSION)
    async with await asyncio.start_server(lambda _, out: out.close(), "127.0.0.1") as dead_end:
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{dead_end.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "nothing.invalid")

        assert await do(connect(server.address, retry_for=0).create_session) == "s"

        async with grpc.aio.insecure_channel(server.address) as proxied:
            with raises(Code.RUNTIME_UNAVAILABLE):
                await AsyncClient(proxied, TOKEN, retry_for=0).create_session()


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("127.0.0.1:1", True),
        ("127.8.9.1", True),
        ("LocalHost:1", True),
        ("[::1]:1", True),
        ("dns:///localhost:1", True),
        ("dns:localhost:1", True),
        ("ipv4:127.0.0.1:1,127.0.0.1:2", True),
        ("ipv6:[::1]:1,[::1]:2", True),
        ("unix:///run/backstay.sock", True),
        ("agents.example:1", False),
        ("localhost.example:1", False),
        ("dns://127.0.0.1:53/agents.example:1", False),
        ("ipv4:127.0.0.1:1,192.0.2.1:1", False),
    ],
)
def test_which_targets_are_loopback(target, expected):
    assert is_loopback(target) is expected
