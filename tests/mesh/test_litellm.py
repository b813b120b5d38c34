"""A real LiteLLM proxy between the mesh and the scripted model. It is installed for the test."""

import json
import socket
import subprocess
import sys

import httpx
import pytest

from backstay.local.child import spawn, stop
from tests.support.api import answer, text_of
from tests.support.scripted_model import calls, fails, says
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

REQUIREMENT = "litellm[proxy]==1.108.22"
KEY = "sk-the-proxys-own-key-0f3a9c71d2"
MARKER = "words-of-the-provider"
# It would otherwise download each of these.
BUNDLED = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"


@pytest.fixture(scope="module")
def proxy_url(tmp_path_factory, model):
    folder, home = tmp_path_factory.mktemp("litellm"), tmp_path_factory.mktemp("home")
    programs = folder / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "-q", "--no-compile", REQUIREMENT], check=True)

    upstream = {"model": "openai/scripted", "api_base": model.url, "api_key": "upstream"}
    config = {
        "model_list": [{"model_name": "scripted", "litellm_params": upstream}],
        "litellm_settings": {"telemetry": False, "num_retries": 0},
        "router_settings": {"num_retries": 0, "disable_cooldowns": True},
        "general_settings": {"master_key": KEY},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {
        "HOME": str(home),
        "PATH": str(programs),
        "LITELLM_MODE": "PRODUCTION",  # Reads no .env file.
        **{f"LITELLM_LOCAL_{name}": "True" for name in BUNDLED.split()},
    }
    command = [programs / "litellm", "--config", folder / "config.yaml"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
    log = folder / "proxy.log"
    with log.open("wb") as output:
        process = spawn(command, env=environment, cwd=home, stdout=output, stderr=output)

    def is_up():
        assert process.poll() is None, log.read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health/liveliness", trust_env=False)
        except httpx.TransportError:
            return None

    try:
        eventually(is_up, seconds=300)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        stop(process)


@pytest.fixture(scope="module")
def mesh(new_mesh, proxy_url):
    with new_mesh(MODEL_URL=proxy_url, MODEL_API_KEY=KEY) as mesh:
        yield mesh


def test_it_is_ready(mesh):
    (deployment,) = answer(mesh.admin.get("/api/admin/deployments"))["deployments"]

    assert deployment["readiness"] == "ready"


def test_text_tools_and_usage_come_through(member, model):
    asking = calls(("probe__echo", {"text": "蓝"}), ("probe__echo", {"text": "b"}))
    script = model.script(asking, says("It is ", "blue."))

    events = member.start(script.tag).events()

    assert (text_of(events), events[-1]["type"]) == ("It is blue.", "run.completed")
    assert [each["content"] for each in script.requests[1]["messages"][-2:]] == ["蓝", "b"]
    usages = [event["usage"] for event in events if event["type"] == "usage.reported"]
    assert [(each["inputTokens"], each["outputTokens"]) for each in usages] == [(10, 5)] * 2


@pytest.mark.parametrize(
    ("status", "said", "code", "attempts"),
    [
        (400, "Bad request.", "PROVIDER_REJECTED", 1),
        (400, "This model's maximum context length is 8 tokens.", "CONTEXT_OVERFLOW", 1),
        (429, "Slow down.", "RATE_LIMITED", 3),
        (500, "Broken.", "PROVIDER_UNAVAILABLE", 3),
    ],
)
def test_errors_keep_their_meaning(member, model, status, said, code, attempts):
    script = model.script(*[fails(status, {"error": {"message": f"{said} {MARKER}"}})] * attempts)

    error = member.start(script.tag).result()["error"]

    assert (error["code"], len(script.requests)) == (code, attempts)
    assert MARKER not in error["message"]
