"""Data policy, tools' HTTP and routes on a real mesh. Every address is a server of the test's."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from backstay import Client
from tests.support.api import answer, refusal
from tests.support.mesh import BACKSTAY
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

PROVIDER_KEY = "held by the agent server"
SECRET = "sk-" + "q7Zp2Lx9Vb4Nc8Rt" * 2
EMAIL = "someone@example.com"
MARKER = "words-of-the-provider"

CONFIG = """
deployments:
  plain: {endpoint: "${MODEL_URL}", model: plain, capabilities: [], relay: true}
  main: {endpoint: "${MODEL_URL}", model: main, api_key: "${MODEL_API_KEY}"}
  listed: {endpoint: "${SITE_URL}/v1", model: small, max_concurrent_requests: 3}
  refusing: {endpoint: "${SITE_URL}/refusing", model: small, api_key: "${MODEL_API_KEY}"}
  unset: {endpoint: "", model: small}
routes: {fast: [plain, main]}
roles: {member: ["desk.*"], watcher: [system.deployments.read]}
"""
MODULE = f"""
from backstay import Module, ToolContext
desk = Module("desk")

@desk.query
def record():
    "Reads a record, as {SECRET} does."
    return {{"key": "{SECRET}", "card": 4111111111111111, "note": "kept"}}

@desk.query(network=["127.0.0.1"])
async def fetch(url: str, context: ToolContext):
    return (await context.http.get(url, follow_redirects=True)).text

@desk.command(network=["127.0.0.0/8"])
def post(url: str, context: ToolContext):
    with context.http as http:
        return http.post(url, content=iter([b"a" * 50_000, b"b"])).text

@desk.query
def closed(url: str, context: ToolContext):
    return context.http.get(url).text

def operation(name, **options):
    desk.operation(name, route="fast", **options)

operation("chat")
operation("tools", instructions="Use {SECRET}.", tools=[record, fetch, post, closed])
operation("private", tools=[record], data_policy={{"personal_data": "redact"}})
operation("strict", tools=[record], data_policy={{
    "secrets": {{"prompt": "reject", "tool_results": "reject"}}
}})
operation("sensitive", classification="sensitive")
operation("changing", tools=[record], data_policy={{"personal_data": "allow"}})
"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        status = {"/moved": 302, "/refusing/models": 401}.get(self.path, 200)
        self._answer(status, json.dumps({"data": [{"id": "small"}, {"id": MARKER}]}).encode())

    def do_POST(self):
        self._answer(200, self.rfile.read(int(self.headers["content-length"])))

    def _answer(self, status, body):
        self.send_response_only(status)
        self.send_header("location", "/followed")
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def module_file(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    (project / "backstay.yaml").write_text(CONFIG)
    (project / "modules").mkdir()
    (project / "modules" / "desk.py").write_text(MODULE)
    return project / "modules" / "desk.py"


@pytest.fixture(scope="module")
def mesh(new_mesh, module_file, site):
    with new_mesh(module_file.parents[1], MODEL_API_KEY=PROVIDER_KEY, SITE_URL=site.url) as mesh:
        yield mesh


@pytest.fixture
def talk(member, model):
    """Runs in one session. Gives the run, once it has ended, and the requests that it made."""
    session_id = member.new_session()

    def talk(operation, message, *replies):
        script = model.script(*replies or [says("Fine.")])
        run = member.start(f"{script.tag} {message}", f"desk.{operation}", sessionId=session_id)
        run.events()
        return run, script.requests

    return talk


def test_secrets_are_redacted_from_every_field_by_default(talk):
    asking = calls(f"Trying {SECRET}.", ("desk__record", {}), ("desk__gone", {"key": SECRET}))

    run, requests = talk("tools", f"{PROVIDER_KEY}, {EMAIL}", asking, says(f"It is {SECRET}"))
    _, (later,) = talk("chat", "And?")

    assert SECRET not in json.dumps([requests, later])
    system, user, _, result, _ = requests[1]["messages"]
    assert system["content"] == "Use [REDACTED:api-key]."
    assert user["content"].endswith(f" [REDACTED:held-secret], {EMAIL}")
    assert json.loads(result["content"]) == {
        "key": "[REDACTED:api-key]",
        "card": 4111111111111111,
        "note": "kept",
    }
    assert run.result()["output"] == {"text": f"It is {SECRET}"}


def test_a_shared_session_is_screened_under_the_stricter_policy(talk):
    talk("chat", "open@example.com")
    _, (strict,) = talk("private", EMAIL)
    _, (lax,) = talk("chat", "And?")

    assert json.dumps(strict).count("[REDACTED:email]") == 2
    assert "open@example.com" in json.dumps(lax)
    assert EMAIL not in json.dumps(lax)


def test_a_rejection_sends_nothing_and_leaves_the_session_usable(talk):
    by_prompt, none = talk("strict", SECRET)
    by_result, one = talk("strict", "Look.", calls(("desk__record", {})))
    after, (request,) = talk("strict", "Again.")

    assert (len(none), len(one)) == (0, 1)
    for run, field in ((by_prompt, "prompt"), (by_result, "tool_results")):
        error = run.result()["error"]
        assert (error["code"], error["retryable"]) == ("EGRESS_REFUSED", False)
        assert error["message"].endswith(f"secrets in {field}, and found: api-key.")
    assert after.result()["status"] == "completed"
    assert SECRET not in json.dumps(request)


def test_a_sensitive_turn_avoids_relays_and_other_operations(talk):
    run, _ = talk("sensitive", "The merger.")
    _, (other,) = talk("chat", "Hello.")
    _, (same,) = talk("sensitive", "And?")

    assert (run.state()["deployment"], other["model"]) == ("main", "plain")
    assert "merger" not in json.dumps(other)
    assert "merger" in json.dumps(same)


def test_a_run_goes_to_the_first_deployment_that_has_what_it_needs(talk):
    for operation, deployment in (("chat", "plain"), ("tools", "main")):
        run, (request,) = talk(operation, "Hello.")
        state = run.state()
        assert (request["model"], state["deployment"]) == (deployment, deployment)
        assert state["engine"] == "direct"


def test_a_tool_reaches_only_what_it_lists(talk, site):
    asking = calls(
        ("desk__fetch", {"url": f"{site.url}/open"}),
        ("desk__post", {"url": f"{site.url}/echo"}),
        ("desk__closed", {"url": f"{site.url}/closed"}),
        ("desk__fetch", {"url": f"{site.url}/moved"}),
    )

    _, requests = talk("tools", "Go.", asking, says("Done."))

    fetched, posted, closed, moved = (each["content"] for each in requests[1]["messages"][-4:])
    assert MARKER in fetched
    assert posted == "a" * 50_000 + "b"
    assert closed.endswith("refused a request: the host is not on the allowlist.")
    assert "TooManyRedirects" in moved
    assert not {"/closed", "/followed"} & set(site.paths)


def test_admins_see_readiness_and_load(mesh, member, model, site):
    gate = threading.Event()
    script = model.script(says("Held.", after=gate))
    run = member.start(script.tag, "desk.chat")
    assert script.requested.wait(20)
    assert "/v1/models" not in site.paths  # Runs alone cause no probe.

    page = answer(mesh.admin.get("/api/admin/deployments"))
    gate.set()
    run.events()

    seen = {each["name"]: each for each in page["deployments"]}
    assert (seen["listed"]["readiness"], seen["listed"]["maxConcurrentRequests"]) == ("ready", 3)
    assert "refused the key (HTTP 401)" in seen["refusing"]["detail"]
    assert seen["refusing"]["readiness"] == seen["unset"]["readiness"] == "unready"
    assert (seen["plain"]["activeRequests"], seen["plain"]["routes"]) == (1, ["fast"])
    assert (seen["plain"]["takesSensitive"], seen["main"]["takesSensitive"]) == (False, True)
    assert MARKER not in json.dumps(page)
    assert PROVIDER_KEY not in json.dumps(page)

    with Client.local(mesh.data_dir) as client:
        assert [each.name for each in client.list_deployments(page_size=2)] == sorted(seen)
    assert site.paths.count("/v1/models") == 1
    command = [*BACKSTAY, "deployments", "--data-dir", mesh.data_dir]
    assert "It answers, and lists small." in subprocess.check_output(command, text=True)


def test_deployments_are_shown_only_to_the_default_tenants_admins(mesh, member):
    with mesh.admin.new_actor("watcher") as own, mesh.admin.new_actor("admin", tenant="b") as other:
        assert own.get("/api/admin/deployments").status_code == 200
        for api in (member, other):
            assert refusal(api.get("/api/admin/deployments")) == (403, "FORBIDDEN")


def test_a_policy_tightened_by_a_deploy_binds_a_run_under_way(mesh, member, model, module_file):
    gate = threading.Event()
    script = model.script(calls(("desk__record", {}), after=gate), says("Done."))
    earlier = member.start(f"{model.script(says('Fine.')).tag} a@example.com", "desk.changing")
    run = member.start(f"{script.tag} {EMAIL}", "desk.changing", sessionId=earlier.session_id)
    assert script.requested.wait(20)

    module_file.write_text(MODULE.replace('"allow"', '"redact"'))
    mesh.restart("tool-host")

    def is_tightened():
        trial = model.script(says("Fine."))
        member.start(f"{trial.tag} {EMAIL}", "desk.changing").events()
        return EMAIL not in json.dumps(trial.requests)

    eventually(is_tightened, seconds=60)
    gate.set()

    assert run.result()["output"] == {"text": "Done."}
    before, after = map(json.dumps, script.requests)
    assert (before.count("@example.com"), after.count("[REDACTED:email]")) == (2, 2)
    assert "[REDACTED:card]" in after
