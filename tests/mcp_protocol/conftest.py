"""One mesh, with the reference server behind it on each transport, and an unruly one too."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.mcp_protocol.servers import HttpServer, reference_command, unruly_command
from tests.support.mesh import BACKSTAY, clean_environment
from tests.support.runs import project_with

REFERENCE = ["ref-stdio", "ref-http", "ref-sse"]
UNRULY = ["stdio", "streamable-http", "json", "sse"]
SECRETS = {"SERVER_TOKEN": "the-servers-token", "MODEL_API_KEY": "the-provider-key"}

_MODELS = """
deployments:
  scripted: {endpoint: "${MODEL_URL}", model: scripted, api_key: "${MODEL_API_KEY}"}
routes:
  agent.fast: [scripted]
"""
_QUERY = {"kind": "query"}
_OPEN = {"permission": "probe.mcp"}


@dataclass
class Stage:
    folder: Path
    project: Path
    http: dict
    environment: dict

    def backstay(self, *arguments):
        command = [*BACKSTAY, *arguments, self.project]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def calls(self, server, key):
        return (self.folder / server / "calls").read_text().split().count(key)


@pytest.fixture(autouse=True)
def _bubblewrap(monkeypatch):
    monkeypatch.setenv("BACKSTAY_FETCH_BUBBLEWRAP", "true")


@pytest.fixture(scope="package")
def stage(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("mcp")
    (home := folder / "home").mkdir()
    http = {
        "ref-http": HttpServer.reference(home, "streamableHttp", "/mcp"),
        "ref-sse": HttpServer.reference(home, "sse", "/sse"),
        **{how: HttpServer.unruly(folder / how, how) for how in UNRULY[1:]},
    }
    headers = {"Authorization": "Bearer ${SERVER_TOKEN}"}
    servers = {name: {"url": each.url, "headers": headers} for name, each in http.items()}
    servers["ref-stdio"] = {"command": reference_command("stdio")}
    servers["stdio"] = {"command": unruly_command(folder / "stdio")}
    servers["stdio"]["env"] = {"TOKEN": "${SERVER_TOKEN}"}
    servers["stdio"]["sandbox"] = {"write": [str(folder / "stdio")]}
    for name in ("ref-sse", "sse"):
        servers[name]["transport"] = "sse"
    servers["ref-http"]["relay"] = True
    remote = []
    for name, server in servers.items():
        tools = {"ask": _QUERY, "act": {"approval": False}, "guarded": None}
        tools |= {
            f"{each}-briefly": tools[each] | {"timeout_seconds": 3} for each in ("ask", "act")
        }
        if name in REFERENCE:
            tools = dict.fromkeys(["get-sum", "get-structured-content", "get-tiny-image"], _QUERY)
        server |= _OPEN | {"tools": tools}
        remote += [f"{name}.{tool}" for tool in tools]
    direct = [*remote, "probe.echo", "probe.look", "probe.refund"]
    direct += [f"suite.test_{n}" for n in ("simple_text", "error_handling", "tool_with_progress")]
    config = f"{_MODELS}mcp_servers: {json.dumps(servers)}\ndirect_tools: {json.dumps(direct)}"
    project = project_with(folder / "project", config, [])
    chat = {"route": "agent.fast", "tools": remote, "description": "Talks.", **_OPEN}
    strict = {"classification": "sensitive", "data_policy": {"personal_data": "redact"}}
    parent = {"route": "agent.fast", "subagents": ["own.chat"], **_OPEN}
    operations = {"chat": chat, "strict": chat | strict, "parent": parent | strict}
    (project / "modules/own.yaml").write_text(
        json.dumps({"module": "own", "operations": operations})
    )
    shutil.copy(Path(__file__).with_name("suite.py"), project / "modules")
    with ExitStack() as running:
        for each in http.values():
            running.enter_context(each)
        stage = Stage(folder, project, http, clean_environment(MODEL_URL=model.url, **SECRETS))
        pinned = stage.backstay("mcp", "pin")
        assert pinned.returncode == 0, pinned.stderr
        yield stage


@pytest.fixture(scope="package")
def mesh(new_mesh, stage):
    with new_mesh(stage.project, **SECRETS) as mesh:
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []
    assert SECRETS["SERVER_TOKEN"] not in mesh.log.read_text()
