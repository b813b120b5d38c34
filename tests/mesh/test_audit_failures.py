"""A mesh whose audit table refuses writes, or was tampered with."""

import time

import pytest

from session_store.workers import LEASE_SECONDS
from tests.operations.tools import backstay, psql
from tests.support.api import answer, refusal, types
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

UNAVAILABLE = (503, "RUNTIME_UNAVAILABLE")
# A sequence counts the tries, since a rollback leaves it alone.
CLOSE = """
CREATE SEQUENCE tries;
ALTER TABLE session_store.audit ADD CONSTRAINT closed CHECK (nextval('tries') < 0) NOT VALID
"""
OPEN = "ALTER TABLE session_store.audit DROP CONSTRAINT closed"


@pytest.fixture(scope="module")
def mesh(new_mesh):
    with new_mesh(replicas=2) as mesh:
        yield mesh


def test_nothing_is_sent_changed_or_shown_until_the_log_can_be_written(mesh, model, new_probe):
    admin, url, probe = mesh.admin, mesh.info["databaseUrl"], new_probe()
    script, unsent = (
        model.script(calls(("probe__look", probe.arguments)), says("Done.")),
        model.script(),
    )
    run = admin.start(script.tag)
    probe.wait_for("started")

    psql(url, CLOSE)
    closed_at = time.monotonic()
    probe.let_go()
    assert refusal(admin.submit(unsent.tag)) == UNAVAILABLE
    assert refusal(admin.post("/api/admin/actors", json={"id": "unrecorded"})) == UNAVAILABLE
    assert refusal(admin.get(f"{run.path}/trajectory")) == UNAVAILABLE
    assert refusal(admin.get("/api/admin/audit")) == UNAVAILABLE
    assert refusal(admin.submit("Hi", "no.such")) == (404, "OPERATION_NOT_FOUND")
    eventually(lambda: time.monotonic() - closed_at > LEASE_SECONDS + 1)

    assert run.state()["status"] == "running"
    assert (len(script.requests), unsent.requests) == (1, [])
    tries = int(psql(url, "SELECT last_value FROM tries"))
    assert 0 < tries < 50 * (time.monotonic() - closed_at)

    psql(url, OPEN)
    assert run.result()["output"] == {"text": "Done."}
    assert "run.resumed" not in types(run.events())
    assert (len(script.requests), unsent.requests) == (2, [])
    assert admin.get("/api/admin/actors/unrecorded").status_code == 404
    query = {"runId": run.id, "action": "model.request"}
    assert len(answer(admin.get("/api/admin/audit", params=query))["records"]) == 2
    errors = [each["message"] for each in mesh.log_records() if each["level"] == "error"]
    assert set(errors) == {"the audit log cannot be written"}
    assert len(errors) <= 4  # Once for each writer.


def test_verify_passes_over_replicas_and_a_crash_and_then_finds_a_cut_tail(mesh, model):
    def verify(*arguments):
        return backstay("audit", "verify", *arguments, "--data-dir", mesh.data_dir)

    runs = [mesh.admin.start(model.script(says("Hi.")).tag) for _ in range(10)]
    mesh.restart("session-store")
    assert {run.result()["status"] for run in runs} == {"completed"}
    counts = "SELECT count(*) FROM session_store.audit WHERE run_id = ANY($1) GROUP BY run_id"
    assert mesh.sql(counts, [run.id for run in runs]) == [(2,)] * 10
    status, said = verify()
    assert status == 0, said

    psql(
        mesh.info["databaseUrl"],
        "ALTER TABLE session_store.audit DISABLE TRIGGER append_only",
        "DELETE FROM session_store.audit WHERE at >= "
        f"(SELECT min(at) FROM session_store.audit WHERE run_id = '{runs[-1].id}')",
    )
    status, said = verify("--head", said.split()[-1])

    assert status == 1
    assert "An earlier head or checkpoint saw this record" in said
