"""The client alone: how it names what is wrong with a server, and the newest protocol."""

import sys
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import msgspec
import pytest

from backstay.errors import BackstayError, Code
from backstay.shared.http import serve_http
from backstay.shared.mcp_client.link import Link
from backstay.shared.mcp_client.servers import (
    Confinement,
    McpServer,
    NotSent,
    Pin,
    Pins,
    encode_pins,
)
from backstay.shared.mcp_endpoint import McpEndpoint
from backstay.shared.network.connections import Connections
from tests.mcp_protocol.test_endpoint import Box


@asynccontextmanager
async def link_to(**fields):
    server = McpServer(name="far", **{"directory": str(Path(__file__).parent)} | fields)
    async with aclosing(Connections()) as connections, aclosing(Link(server, connections)) as link:
        yield link


@pytest.fixture
async def address():
    async def authenticate(token):
        if token != "right":
            raise BackstayError(Code.UNAUTHENTICATED, "No.")
        return Box()

    async with serve_http(McpEndpoint(authenticate), "127.0.0.1:0", 1) as port:
        yield f"127.0.0.1:{port}"


async def test_it_calls_a_server_of_the_newest_protocol(address):
    headers = (("Authorization", "Bearer right"),)
    async with link_to(endpoint=f"http://{address}", headers=headers) as link:
        assert list(await link.list_tools()) == ["echo"]
        assert (await link.call("echo", {"a": 1}, {}, 30)).structured_content == {"a": 1}


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
@pytest.mark.parametrize(
    ("before", "expected"), [("", "answered with HTTP 401"), ("a:b@", "a URL with credentials")]
)
async def test_a_refusal_by_the_server_or_the_policy_is_named(address, transport, before, expected):
    async with link_to(endpoint=f"http://{before}{address}", transport=transport) as link:
        with pytest.raises(NotSent, match=expected):
            await link.list_tools()


@pytest.mark.parametrize(
    ("command", "seconds", "expected"),
    [
        (("./no-such-program",), 30, "could not be started: No such file"),
        ((sys.executable, "-c", ""), 30, "ended, or does not speak MCP"),
        (("/bin/sh", "-c", "cat > /dev/null"), 0.2, "did not list its tools within 0.2 seconds"),
    ],
)
@pytest.mark.parametrize("sandbox", [Confinement(), None])
async def test_a_program_that_is_no_server_is_named(command, seconds, expected, sandbox):
    async with link_to(command=command, sandbox=sandbox) as link:
        with pytest.raises(NotSent, match=expected):
            await link.list_tools(seconds)


def test_pins_show_what_is_invisible():
    pins = {"far": {"find": Pin(description="查找\u200b\U000e0041", input_schema={})}}

    assert r"查找\u200b\udb40\udc41" in encode_pins(pins).decode()
    assert msgspec.json.decode(encode_pins(pins), type=dict[str, Pins]) == pins
