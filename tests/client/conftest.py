import pytest

from backstay.client import Client
from tests.client.messages import TOKEN
from tests.client.server import Server
from tests.client.wire import Wire


@pytest.fixture
def wire():
    return Wire()


@pytest.fixture
def client(wire):
    with Client(wire, TOKEN, memory_target=wire, timeout=7, stream_timeout=25) as client:
        yield client


@pytest.fixture
async def start_server():
    started = []

    async def start(credentials=None):
        started.append(server := Server())
        await server.start(credentials)
        return server

    yield start
    for server in started:
        await server.stop()


@pytest.fixture
async def server(start_server):
    return await start_server()
