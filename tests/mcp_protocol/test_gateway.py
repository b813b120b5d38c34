"""The official client against `/mcp`."""

import asyncio
import json
import signal
import uuid

import httpx
import pytest
from mcp.shared.exceptions import MCPError

from tests.mcp_protocol.clients import ERAS, connected
from tests.mcp_protocol.servers import is_open
from tests.support.api import Run, answer
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually
from tests.support.work_items import decide

ACCEPT = {"accept": "application/json, text/event-stream", "content-type": "application/json"}


def text_of(result):
    return result.content[0].text


def run_of(api, run_id):
    return Run(api, answer(api.get(f"/api/agent/runs/{run_id}")))


@pytest.mark.parametrize("era", ERAS)
async def test_an_operation_is_a_tool(mesh, member, model, era):
    script = model.script(calls(("probe__echo", {"text": "hi"})), says("It said ", "hi."))
    following, heard = model.script(says("Again.")), []

    async def hear(progress, total, message):
        heard.append(message)

    async with connected(mesh.url, member.token, era) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        done = await client.call_tool("probe__chat", {"message": script.tag}, None, hear)
        meta = {"backstay/sessionId": done.meta["backstay/sessionId"]}
        await client.call_tool("probe.chat", {"message": following.tag}, meta=meta)

    assert tools["own__chat"].description == "Talks."
    assert tools["probe__chat"].input_schema["required"] == ["message"]
    assert tools["probe__echo"].annotations.read_only_hint
    assert tools["probe__refund"].annotations is None
    assert not tools.keys() & {"probe__notify", "suite__test_simple_text"}
    assert (text_of(done), done.structured_content) == ("It said hi.", {"text": "It said hi."})
    assert heard[0] == f"Run {done.meta['backstay/runId']}"
    assert "tool.completed probe.echo" in heard
    assert "It said hi." in json.dumps(following.requests[0]["messages"])


async def test_refusals_and_failures_are_errors(mesh, member, model):
    script = model.script(fails(400))
    async with connected(mesh.url, member.token) as client:
        results = [
            await client.call_tool("suite__test_simple_text"),
            await client.call_tool("probe__echo", {"text": 7}),
            await client.call_tool("probe__echo", {"text": ""}, meta={"backstay/sessionId": 7}),
            await client.call_tool("stdio__ask", {"do": "refuse"}),
            await client.call_tool("probe__chat", {"message": script.tag}),
        ]
        with pytest.raises(MCPError, match="There is no tool 'probe__notify'"):
            await client.call_tool("probe__notify", {"key": "a"})

    assert all(each.is_error for each in results)
    codes = [text_of(each).partition(":")[0] for each in results]
    assert codes[:4] == ["FORBIDDEN", "INVALID_INPUT", "INVALID_INPUT", "TOOL_FAILED"]
    assert results[4].meta["backstay/status"] == "failed"


async def test_a_direct_command_waits_for_approval_and_runs_once(mesh, member, new_probe):
    probe, once = new_probe(held=False), {"backstay/idempotencyKey": uuid.uuid4().hex}
    async with connected(mesh.url, member.token) as client:
        waiting = await client.call_tool("probe__refund", probe.arguments, meta=once)
        run = {"runId": waiting.meta["backstay/runId"]}
        early = await client.call_tool("system__get_result", run)
        with mesh.admin.new_actor("member") as other:
            async with connected(mesh.url, other.token) as stranger:
                for name in ("system__get_result", "system__cancel_run"):
                    assert text_of(await stranger.call_tool(name, run)).startswith("NOT_FOUND")
        assert probe.notes() == []
        (item,) = waiting.meta["backstay/workItemIds"]
        answer(decide(mesh.admin, {"workItemId": item}, "approved"))
        done = await client.call_tool("system__get_result", run)
        repeated = await client.call_tool("probe__refund", probe.arguments, meta=once)

    assert waiting.is_error
    assert text_of(waiting) == text_of(early)
    assert "waits for an approval of probe.refund" in text_of(waiting)
    expected = {"result": f"refunded {probe.key}"}
    assert done.structured_content == repeated.structured_content == expected
    assert probe.notes() == ["started", "finished"]
    records = answer(mesh.admin.get("/api/admin/audit", params=run))["records"]
    assert "command.start" in [each["action"] for each in records]


async def test_a_waiting_run_is_cancelled_or_rejected(mesh, member):
    async with connected(mesh.url, member.token) as client:
        first, second = [await client.call_tool("probe__refund", {"key": "a"}) for _ in range(2)]
        await client.call_tool("system__cancel_run", {"runId": first.meta["backstay/runId"]})
        answer(
            decide(mesh.admin, {"workItemId": second.meta["backstay/workItemIds"][0]}, "rejected")
        )
        endings = [
            await client.call_tool("system__get_result", {"runId": each.meta["backstay/runId"]})
            for each in (first, second)
        ]

    codes = [text_of(each).partition(":")[0] for each in endings]
    assert codes == ["RUN_CANCELLED", "APPROVAL_REJECTED"]


@pytest.mark.parametrize("era", ERAS)
async def test_cancelling_a_call_cancels_its_run(mesh, member, new_probe, era):
    probe, heard = new_probe(), asyncio.Queue()

    async def hear(progress, total, message):
        heard.put_nowait(message)

    async with connected(mesh.url, member.token, era) as client:
        call = asyncio.create_task(client.call_tool("probe__look", probe.arguments, None, hear))
        run = run_of(member, (await heard.get()).removeprefix("Run "))
        await asyncio.to_thread(probe.wait_for, "started")
        call.cancel()
        await asyncio.to_thread(probe.wait_for, "started", "stopped")

    assert run.state()["status"] == "cancelled"


@pytest.mark.slow
async def test_a_gateway_that_stops_says_how_to_get_the_result(mesh, member, new_probe):
    probe = new_probe()
    async with connected(mesh.url, member.token) as client:
        call = asyncio.create_task(client.call_tool("probe__look", probe.arguments))
        await asyncio.to_thread(probe.wait_for, "started")
        await asyncio.to_thread(mesh.restart, "gateway", how=signal.SIGTERM)
        early = await call
        probe.let_go()
        await asyncio.to_thread(eventually, lambda: is_open(member.base_url.port), seconds=60)
        done = await client.call_tool("system__get_result", {"runId": early.meta["backstay/runId"]})

    assert (early.is_error, early.meta["backstay/status"]) == (True, "running")
    assert text_of(done) == f"saw {probe.key}"


def test_an_older_client_that_is_lost_leaves_its_run_to_finish(mesh, member, new_probe):
    probe, session = new_probe(), {"mcp-session-id": "mine"}
    params = {"name": "probe__look", "arguments": probe.arguments, "_meta": {"progressToken": 1}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}

    with member.stream("POST", "/mcp", json=body, headers=ACCEPT | session) as response:
        lines = response.iter_lines()
        first = json.loads(next(line for line in lines if line.startswith("data:"))[5:])
        probe.wait_for("started")
        assert mesh.admin.post("/mcp", json=cancel, headers=ACCEPT | session).status_code == 202
    run = run_of(member, first["params"]["message"].removeprefix("Run "))
    probe.let_go()

    assert run.result()["output"] == {"result": f"saw {probe.key}"}


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_bad_requests_are_refused(mesh, member, version):
    headers = ACCEPT | {"mcp-protocol-version": version}
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})

    def status(content=ping, **more):
        return member.post("/mcp", content=content, headers=headers | more).status_code

    anonymous = httpx.post(f"{mesh.url}/mcp", content=ping, headers=headers, trust_env=False)
    assert (anonymous.status_code, anonymous.headers["www-authenticate"]) == (401, "Bearer")
    assert status(authorization="Bearer wrong") == 401
    assert status(origin="https://other.example") == 403
    assert status(b" " * (1024 * 1024 + 1)) == 413
    assert {status(each) for each in (b"", b"{", b"\xff", b"[]", b"[" * 100_000)} == {400}
    assert member.get("/mcp", headers=headers).status_code == 405
