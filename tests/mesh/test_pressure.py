import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import answer, refusal
from tests.support.mesh import PROJECT
from tests.support.scripted_model import says
from tests.support.waiting import eventually

NARROW = """
deployments:
  scripted: {endpoint: "${MODEL_URL}", model: scripted}
  narrow: {endpoint: "${MODEL_URL}", model: narrow, max_concurrent_requests: 1, max_queued_runs: 2}
routes: {agent.fast: [scripted], agent.narrow: [narrow]}
roles: {reviewer: []}
"""


@pytest.fixture(scope="module")
def api(new_mesh, tmp_path_factory):
    project = tmp_path_factory.mktemp("narrow")
    (project / "modules").mkdir()
    shutil.copy(PROJECT / "modules" / "probe.py", project / "modules")
    (project / "backstay.yaml").write_text(NARROW)
    (project / "modules" / "narrow.yaml").write_text(
        "module: narrow\noperations: {chat: {route: agent.narrow}, other: {route: agent.narrow}}"
    )
    with new_mesh(project, BACKSTAY_MAX_ACTIVE_RUNS=4, BACKSTAY_MAX_QUEUED_RUNS=3) as mesh:
        mesh.admin.mesh = mesh
        yield mesh.admin


def assert_retryable(response):
    assert refusal(response) == (429, "RATE_LIMITED")
    assert response.json()["error"]["retryable"]
    assert int(response.headers["retry-after"]) > 0


def test_a_full_replica_queues_runs_and_a_full_queue_refuses_them(api, model):
    gate = threading.Event()
    script = model.script(*[says(gate, "Done.")] * 8)
    active = [api.start(script.tag) for _ in range(4)]
    eventually(lambda: len(script.requests) == 4)
    queued = api.start(script.tag, key="queued")
    sessions_before = api.mesh.sql("SELECT count(*) FROM session_store.sessions")[0][0]

    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(api.submit, [script.tag] * 8))

    refused = [response for response in responses if response.status_code != 202]
    assert len(refused) == 6
    assert_retryable(refused[0])
    assert api.mesh.sql("SELECT count(*) FROM session_store.sessions") == [(sessions_before + 2,)]
    assert answer(api.submit(script.tag, key="queued"), 202)["runId"] == queued.id
    assert (queued.state()["status"], len(script.requests)) == ("accepted", 4)

    gate.set()
    assert {run.result()["status"] for run in [*active, queued]} == {"completed"}
    eventually(lambda: len(script.requests) == 7)
    assert api.start(script.tag).result()["status"] == "completed"


def test_a_deployment_gets_no_more_requests_than_its_limit(api, model):
    gates = [threading.Event() for _ in range(3)]
    scripts = [model.script(says("One, ", gate, "two.")) for gate in gates]
    first = api.start(scripts[0].tag, "narrow.chat")
    first.wait_for("output.delta")
    cancelled, last = (api.start(script.tag, "narrow.chat") for script in scripts[1:])

    assert_retryable(api.submit("Another.", "narrow.other"))
    assert api.start(model.script(says("Elsewhere.")).tag).result()["status"] == "completed"
    assert [len(script.requests) for script in scripts] == [1, 0, 0]

    cancelled.cancel()
    following = model.script(says("Room again."))
    eventually(lambda: api.submit(following.tag, "narrow.chat").status_code == 202)
    for gate in gates:
        gate.set()
    assert first.result()["status"] == last.result()["status"] == "completed"
    assert following.requested.wait(20)
    assert scripts[1].requests == []
