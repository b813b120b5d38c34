"""What a run may send to an MCP server."""

import uuid
from types import SimpleNamespace

import httpx2
import pytest

from backstay.shared.mcp_client.http import JudgedTransport
from backstay.shared.mcp_client.servers import McpServer, McpTool, Pin
from backstay.shared.network.policy import Refused
from backstay.shared.screening import Screen
from tests.support.runs import call_tools, tool_results
from tests.support.scripted_model import calls, says
from tool_host.mcp_servers.egress import why_withheld
from tool_host.mcp_servers.servers import McpServers

RELAYED = ("ref-http__get-sum", {"a": 2, "b": 3})
PERSONAL = ("json__act", {"do": "write to someone@example.com"})
KEPT_IN = "what the data policy keeps in"


def test_a_secret_goes_to_no_server_and_to_no_approver(member, stage):
    key = uuid.uuid4().hex
    arguments = {"do": f"use ghp_{uuid.uuid4().hex}aB3x", "key": key}

    for tool in ("json.ask", "json.guarded"):
        assert "EGRESS_REFUSED" in str(member.start(arguments, tool).result())
    assert member.start({"do": "nothing"}, "json.ask").result()["output"] == {"result": "Done."}
    assert stage.calls("json", key) == 0


def test_a_sensitive_operation_reaches_only_private_servers_under_its_policy(member, model):
    plain = ("json__ask", {"do": "nothing"})

    relayed, personal, sent = call_tools(
        member, model, RELAYED, PERSONAL, plain, operation="own.strict"
    )

    assert "is a relay, and the operation is sensitive" in relayed
    assert KEPT_IN in personal
    assert sent == "Done."
    assert call_tools(member, model, PERSONAL, operation="own.chat") == ["Done."]


def test_a_child_is_bound_by_its_parent(member, model):
    child = model.script(calls(RELAYED, PERSONAL), says("Done."))

    call_tools(member, model, ("own__chat", {"message": child.tag}), operation="own.parent")

    relayed, personal = tool_results(child.requests[1])
    assert "is a relay" in relayed
    assert KEPT_IN in personal


def test_a_public_server_gets_nothing_sensitive():
    host = "mcp.example.com"
    server = McpServer(name="far", endpoint=f"https://{host}", allowed_hosts=(host,))

    assert why_withheld(Screen(), server, b"{}") is None
    assert "is public" in why_withheld(Screen(sensitive=True), server, b"{}")


@pytest.mark.parametrize("sensitive", [False, True])
async def test_a_sensitive_session_is_judged_on_each_address(sensitive):
    asked = []

    async def send(_request, policies, _authority):
        asked.extend(policies)
        raise Refused("is not connected to")

    server = McpServer(name="far", endpoint="http://127.0.0.1/mcp")
    tool = McpTool(server=server, name="ask", pin=Pin(input_schema={}), timeout_seconds=1)
    handler = McpServers(None, None).handler(tool, is_repeatable=True, sensitive=sensitive)
    transport = JudgedTransport(handler.connection._server, SimpleNamespace(send=send))

    with pytest.raises(httpx2.NetworkError):
        await transport.handle_async_request(httpx2.Request("POST", server.endpoint))
    assert [bool(policy.intranet_only) for policy in asked] == [sensitive]
