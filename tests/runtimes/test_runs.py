"""What any runtime gets from the shared code, on the real mesh."""

import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from backstay.client import Client
from backstay.local.child import free_port, spawn, stop
from tests.gateway.rpcs import service_token
from tests.support.api import Api, answer, refusal, types
from tests.support.mesh import clean_environment
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

OCR = "document.ocr.fast"


class StandIn:
    def __init__(self, temporary):
        self.address = f"127.0.0.1:{free_port()}"
        self.temporary = temporary

    def start(self, mesh):
        environment = clean_environment(
            BACKSTAY_LISTEN=self.address,
            BACKSTAY_SERVICE_TOKEN=service_token(mesh),
            BACKSTAY_SESSION_STORE_ADDRESS=mesh.address("session-store"),
            BACKSTAY_DRAIN_SECONDS=1,
            PYTHONPATH=Path(__file__).parents[2],
            TMPDIR=self.temporary,
        )
        self.process = spawn([sys.executable, "-m", "tests.runtimes.stand_in"], env=environment)
        eventually(lambda: health(mesh)["services"]["document-service"], seconds=60)

    @contextmanager
    def killed(self, mesh):
        self.process.kill()
        self.process.wait()
        try:
            yield
        finally:
            self.start(mesh)


def health(mesh):
    return mesh.admin.get("/health/ready").json()


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("scratch"))


@pytest.fixture(scope="module")
def mesh(new_mesh, stand_in):
    with new_mesh(
        Path(__file__).with_name("project"), BACKSTAY_DOCUMENT_SERVICE_ADDRESS=stand_in.address
    ) as mesh:
        stand_in.start(mesh)
        yield mesh
        stop(stand_in.process)


@pytest.fixture
def api(mesh):
    with mesh.admin.new_actor("admin") as api:
        yield api


def read(api, *lines):
    source = api.upload("\n".join(map(str, lines)).encode())
    return api.start({"source": source}, OCR, runtime="document"), source["artifactId"]


def ask_to_read(api, model, source):
    """Gives a function that waits for what the agent's model is told."""
    script = model.script(calls(("document__ocr__fast", {"source": source})), says("Read."))
    run = api.start(script.tag, "desk.chat")

    def told():
        assert run.result()["output"] == {"text": "Read."}
        return script.requests[1]["messages"][-1]["content"]

    return told


def content(api, shown):
    return api.get(f"/api/artifacts/{shown['artifactId']}/content")


def test_a_run_has_progress_usage_and_results_which_go_with_its_source(mesh, api):
    run, source_id = read(api, "one", "two")
    assert run.path.startswith("/api/document/runs/")
    page = ["usage.reported", "run.progress"]
    assert types(run.events()) == ["run.started", *page, *page, "run.completed"]
    output = run.result()["output"]
    assert output["text"] == "ONE TWO"
    assert answer(api.get(f"{run.path}/trajectory"))["steps"][0]["engine"] == "document"
    report = api.get("/api/agent/usage", params={"actorId": api.actor_id, "by": "deployment"})
    (total,) = answer(report)["totals"]
    assert (total["deployment"], total["pages"], total["unknownAttempts"]) == ("shouter", 2, 0)
    assert '"pages":2' in api.get(f"{run.path}/usage").text
    saved = "SELECT sealed FROM session_store.events WHERE run_id = $1 AND kind = 'part_saved'"
    assert mesh.sql(saved, run.id) == [(None,), (None,)]

    assert content(api, output["first"]).text == "1"
    answer(api.delete(f"/api/artifacts/{source_id}"))
    assert content(api, output["first"]).status_code == 404
    eventually(lambda: "Erased" in run.result()["output"]["text"])


def test_each_refusal_names_its_cause(api, member):
    given = {"source": api.upload(b"one")}
    stranger = Api(api.base_url, "no-token", "nobody")
    assert refusal(stranger.submit(given, OCR, runtime="document")) == (401, "UNAUTHENTICATED")
    assert refusal(member.submit(given, OCR, runtime="document")) == (403, "FORBIDDEN")
    assert "/api/document/runs" in api.submit(given, OCR).json()["error"]["message"]
    assert (
        "/api/agent/runs"
        in api.submit("Hi", "desk.chat", runtime="document").json()["error"]["message"]
    )
    in_session = api.submit(given, OCR, runtime="document", sessionId=api.new_session())
    assert refusal(in_session) == (400, "INVALID_INPUT")
    others = {"source": api.new_actor("admin", tenant="elsewhere").upload(b"one")}
    assert refusal(api.submit(others, OCR, runtime="document")) == (404, "NOT_FOUND")
    absent = api.submit(given, "speech.transcribe.batch", runtime="speech")
    assert refusal(absent) == (503, "RUNTIME_UNAVAILABLE")
    assert "no speech service" in absent.text


def test_an_agent_reads_a_document_through_the_service(api, model):
    assert '"text":"ONE"' in ask_to_read(api, model, api.upload(b"one"))()


def test_a_workflow_does_too(api):
    run = api.start(api.upload(b"one")["artifactId"], "desk.file")

    assert run.result()["output"] == {"text": "ONE"}


def test_the_python_client_reaches_the_service(api, stand_in):
    with Client("unused:1", api.token, document_target=stand_in.address) as client:
        documents = client.document_service
        source = {"artifactId": documents.upload_artifact(b"one").artifact_id}
        run = documents.start(OCR, {"source": source})
        assert [each.done for each in run.events() if each.type == "run.progress"] == [1]
        assert run.result()["text"] == "ONE"


@pytest.mark.slow
def test_after_a_crash_it_goes_on_from_the_last_page(mesh, api, stand_in, model, tmp_path):
    (run, _), (unwanted, _) = (read(api, "one", tmp_path / "gate", "three") for _ in range(2))
    run.wait_for("run.progress")
    with stand_in.killed(mesh):
        assert list(stand_in.temporary.glob("*/source"))
        assert unwanted.cancel()["status"] == "cancelled"
        asking = ask_to_read(api, model, api.upload(b"one"))
        down = api.submit({"source": api.upload(b"one")}, OCR, runtime="document")
        assert "document service does not answer" in down.text
        assert health(mesh)["status"] == "ready"
        assert "RUNTIME_UNAVAILABLE" in asking()
        (tmp_path / "gate").touch()
    output = run.result()["output"]
    assert output["text"] == "ONE - THREE"
    assert content(api, output["first"]).text == "1"
    events = run.events()
    assert types(events).count("run.resumed") == 1
    assert [each["done"] for each in events if "done" in each] == [1, 2, 3]
    eventually(lambda: not list(stand_in.temporary.glob("*/source")))


@pytest.mark.slow
def test_it_needs_no_agent_server(mesh, api):
    with paused(mesh.process.pid):  # Or it would start another.
        os.kill(mesh.pid("agent-server"), signal.SIGKILL)
        eventually(lambda: not health(mesh)["services"]["agent-server"])
        output = read(api, "one")[0].result()["output"]

        assert (output["text"], content(api, output["first"]).text) == ("ONE", "1")
        assert health(mesh)["status"] == "ready"


@contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
