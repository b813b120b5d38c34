"""The endpoint alone, with a toolbox of the test's own."""

import asyncio

import pytest
from mcp.shared.exceptions import MCPError

from backstay.errors import BackstayError, Code
from backstay.shared.http import serve_http
from backstay.shared.mcp_endpoint import Answer, McpEndpoint, NoSuchTool, Offer
from tests.mcp_protocol.clients import ERAS, connected


class Box:
    def __init__(self):
        self.waiting, self.withdrawn = asyncio.Event(), asyncio.Future()

    async def offers(self):
        return [Offer("echo", "Says it again.", {"type": "object"})]

    async def call(self, call):
        match call.name:
            case "echo":
                await call.report("Listening")
                return Answer("again", call.arguments)
            case "refuse":
                raise BackstayError(Code.FORBIDDEN, "No.")
            case "crash":
                raise ValueError("a secret")
            case "wait":
                self.waiting.set()
                try:
                    await asyncio.Future()
                finally:
                    self.withdrawn.set_result(call.withdrawn)
        raise NoSuchTool


@pytest.fixture
async def box():
    async def authenticate(_):
        return box

    box = Box()
    async with serve_http(McpEndpoint(authenticate), "127.0.0.1:0", 1) as port:
        box.url = f"http://127.0.0.1:{port}"
        yield box


@pytest.mark.parametrize("era", ERAS)
async def test_a_toolbox_is_listed_called_and_cancelled(box, era):
    heard = []

    async def hear(progress, total, message):
        heard.append(message)

    async with connected(box.url, "token", era) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["echo"]
        echoed = await client.call_tool("echo", {"a": 1}, progress_callback=hear)
        refused, crashed = await client.call_tool("refuse"), await client.call_tool("crash")
        with pytest.raises(MCPError, match="There is no tool 'other'"):
            await client.call_tool("other")
        waiting = asyncio.create_task(client.call_tool("wait"))
        await box.waiting.wait()
        waiting.cancel()
        assert await asyncio.wait_for(box.withdrawn, 30)

    assert (echoed.structured_content, heard) == ({"a": 1}, ["Listening"])
    assert (refused.is_error, refused.content[0].text) == (True, "FORBIDDEN: No.")
    assert crashed.content[0].text.startswith("INTERNAL: Backstay failed.")
