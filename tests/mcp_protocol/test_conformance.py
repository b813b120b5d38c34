"""The protocol's own suite against the gateway. It advertises tools, whose results are text."""

import asyncio

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import Response

from backstay.shared.http import serve_http
from tests.mcp_protocol.servers import PACKAGES
from tests.support.npm import node_environment, node_modules

SLOW = [
    *("server-initialize", "ping", "tools-list", "tools-call-simple-text", "tools-call-error"),
    *("json-schema-2020-12", "server-sse-multiple-streams", "dns-rebinding-protection"),
]


def adapter(mesh):
    """The suite sends no token, and its tools' names have no module."""

    async def relay(scope, receive, send):
        request = Request(scope, receive)
        body = (await request.body()).replace(b'"name":"test_', b'"name":"suite__test_')
        headers = {k: v for k, v in request.headers.items() if k != "content-length"}
        headers["authorization"] = f"Bearer {mesh.admin.token}"
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as client:
            got = await client.request(
                request.method, f"{mesh.url}/mcp", content=body, headers=headers
            )
        kept = {k: v for k, v in got.headers.items() if k in ("content-type", "mcp-session-id")}
        content = got.content.replace(b"suite__", b"")
        await Response(content, got.status_code, kept)(scope, receive, send)

    return relay


@pytest.mark.parametrize(
    "scenario",
    ["tools-call-with-progress", *(pytest.param(each, marks=pytest.mark.slow) for each in SLOW)],
)
async def test_a_scenario_passes(mesh, tmp_path, scenario):
    async with serve_http(adapter(mesh), "127.0.0.1:0", 1) as port:
        suite = await asyncio.create_subprocess_exec(
            node_modules(*PACKAGES) / ".bin/conformance",
            *("server", "--url", f"http://127.0.0.1:{port}/mcp", "--scenario", scenario),
            env=node_environment(tmp_path),
            cwd=tmp_path,
            stdout=asyncio.subprocess.PIPE,
        )
        report = (await suite.communicate())[0].decode()

    assert suite.returncode == 0, report
    assert ", 0 failed, 0 warnings" in report, report
    assert "Passed: 0/" not in report, report
