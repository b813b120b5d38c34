"""`backstay serve` and `backstay token`, from the first start to the last process."""

import json
import stat
import sys
import threading

import httpx
import pytest

from backstay.shared.secret_names import ADMIN_TOKEN, ENCRYPTION_KEY, SERVICE_TOKEN
from tests.cli.commands import (
    SERVICES,
    all_pids,
    backstay,
    complaint,
    environment_of,
    is_alive,
    output,
)
from tests.support.api import Api, Run, answer, next_of, text_of
from tests.support.mesh import PROJECT, Mesh
from tests.support.scripted_model import calls, says
from tests.support.waiting import eventually

MEMORIES = "/api/agent/memories"
MEMORY = {"kind": "user-preference", "text": "Green tea."}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def is_stopping(mesh):
    return any(record["message"] == "stopping" for record in mesh.log_records())


def is_ready(mesh):
    try:
        return all(mesh.admin.get("/health/ready").json()["services"].values())
    except httpx.TransportError:
        return False


def test_mesh_json_describes_five_services_and_postgres(mesh):
    info = mesh.info

    assert info.keys() == {"url", "adminToken", "databaseUrl", "grpc", "pids"}
    assert info["url"].startswith("http://127.0.0.1:")
    assert info["databaseUrl"].startswith("postgresql://")
    assert info["grpc"].keys() == SERVICES - {"gateway"}
    assert all(address.startswith("127.0.0.1:") for (address,) in info["grpc"].values())
    assert info["pids"].keys() == SERVICES | {"postgres"}
    assert len({pid for pid in all_pids(info) if is_alive(pid)} - {mesh.process.pid}) == 6


def test_the_data_directory_is_private_and_ignored_by_git(mesh):
    def mode(name):
        return stat.S_IMODE((mesh.data_dir / name).stat().st_mode)

    assert (mode("."), mode("mesh.json"), mode("secrets.json")) == (0o700, 0o600, 0o600)
    assert (mesh.data_dir / ".gitignore").read_text() == "*\n"


def test_each_process_holds_only_the_secrets_that_it_needs(mesh):
    secrets = json.loads((mesh.data_dir / "secrets.json").read_text())
    secrets["MODEL_API_KEY"] = mesh.environment["MODEL_API_KEY"]

    def held_by(process):
        values = " ".join(environment_of(mesh.pid(process)).values())
        return {name for name, secret in secrets.items() if secret in values}

    assert {process: held_by(process) for process in mesh.info["pids"]} == {
        "gateway": {SERVICE_TOKEN},
        "tool-host": {SERVICE_TOKEN},
        "agent-server": {SERVICE_TOKEN, "MODEL_API_KEY"},
        "memory-service": {SERVICE_TOKEN, ENCRYPTION_KEY, "POSTGRES_PASSWORD"},
        "session-store": {SERVICE_TOKEN, ENCRYPTION_KEY, "POSTGRES_PASSWORD", ADMIN_TOKEN},
        "postgres": set(),
    }
    assert environment_of(mesh.pid("tool-host"))["PROBE_DIR"] == mesh.environment["PROBE_DIR"]


def test_token_prints_the_admins_token_or_says_why_not(mesh, tmp_path):
    assert output(backstay("token", "--data-dir", mesh.data_dir)) == f"{mesh.admin.token}\n"
    assert "No mesh is running in .backstay" in complaint(backstay("token", cwd=tmp_path))


def test_a_second_serve_leaves_the_first_alone(mesh, model):
    before = mesh.info

    second = backstay(
        "serve", PROJECT, "--port", 0, "--data-dir", mesh.data_dir, MODEL_URL=model.url
    )

    assert "already running" in complaint(second)
    assert mesh.info == before
    assert answer(mesh.admin.get("/health/ready"))


def test_sigterm_drains_a_run_and_a_restart_has_everything(new_mesh, model, new_probe):
    probe, mesh = new_probe(), new_mesh()
    script = model.script(calls(("probe__charge", probe.arguments)), says("Paid."), says("Yes."))

    with mesh, mesh.admin.new_actor("member") as api:
        first, secrets = mesh.info, (mesh.data_dir / "secrets.json").read_text()
        memory_id = answer(api.post(MEMORIES, json=MEMORY), 201)["memoryId"]
        run = api.start(script.tag, key="once")
        with run.stream() as stream:
            probe.wait_for("started")
            mesh.process.terminate()
            eventually(lambda: is_stopping(mesh))
            probe.let_go()
            events = list(stream)

        assert (text_of(events), events[-1]["type"]) == ("Paid.", "run.completed")
        assert mesh.process.wait(60) == 0
        assert not any(map(is_alive, all_pids(first)))
        assert not (mesh.data_dir / "mesh.json").exists()

    with mesh, Api(mesh.url, api.token, api.actor_id) as api:
        assert (mesh.data_dir / "secrets.json").read_text() == secrets
        assert mesh.admin.token == first["adminToken"]
        assert Run(api, run.created).events() == events
        assert api.start(script.tag, key="once").id == run.id
        assert answer(api.post(MEMORIES, json=MEMORY), 201)["memoryId"] == memory_id
        assert api.start("Is it?", sessionId=run.session_id).result()["output"] == {"text": "Yes."}
        assert "Paid." in json.dumps(script.requests[-1])
    assert [record for record in mesh.log_records() if record["level"] != "info"] == []


def test_each_dead_process_is_restarted_and_none_outlives_a_killed_serve(new_mesh, model):
    with new_mesh() as mesh:
        before = mesh.info
        for process in before["pids"]:
            mesh.restart(process)

        assert mesh.info | {"pids": None} == before | {"pids": None}
        assert "tool-host ended with status -9. Restarting it." in mesh.log.read_text()
        eventually(lambda: is_ready(mesh), seconds=60)
        script = model.script(calls(("probe__echo", {"text": "back"})), says("Done."))
        assert mesh.admin.start(script.tag).result()["status"] == "completed"
        assert script.requests[1]["messages"][-1]["content"] == "back"

        last = mesh.info
        mesh.process.kill()
        eventually(lambda: not any(map(is_alive, all_pids(last))))


def test_replicas_start_together_bind_revocations_and_drain_together(new_mesh, model):
    gate = threading.Event()
    with new_mesh(replicas=2) as mesh, mesh.admin.new_actor() as api:
        info = mesh.info
        counts = {process: len(set(pids)) for process, pids in info["pids"].items()}
        assert counts == dict.fromkeys(SERVICES, 2) | {"gateway": 1, "postgres": 1}
        assert {len(set(addresses)) for addresses in info["grpc"].values()} == {2}

        for roles, status in [(["member"], 202), ([], 403)] * 3:
            mesh.admin.set_roles(api, *roles)
            assert [api.submit("Hello.").status_code for _ in range(3)] == [status] * 3

        script = model.script(says("Half, ", gate, "whole."))
        with mesh.admin.start(script.tag).stream() as events:
            next_of(events, "output.delta")
            mesh.process.terminate()
            eventually(lambda: is_stopping(mesh))
            gate.set()
            assert list(events)[-1]["type"] == "run.completed"
        assert mesh.process.wait(60) == 0
    assert not any(map(is_alive, all_pids(info)))


def test_the_starter_without_a_model_fails_runs_closed_and_all_else_works(starter):
    token = "from-the-dotenv-file-0123456789abcdef"
    (starter / ".env").write_text(f"BACKSTAY_ADMIN_TOKEN={token}\n")

    with Mesh(starter, starter) as mesh, mesh.admin.new_actor("member") as api:
        run = api.start("Where is order A-1001?", "shop.chat", sessionId=api.new_session())

        assert run.result()["error"]["code"] == "MODEL_ROUTE_UNAVAILABLE"
        assert answer(api.post(MEMORIES, json=MEMORY), 201)
        assert answer(api.get("/health/ready"))
        assert mesh.admin.token == token
        eventually(lambda: f"Serving on {mesh.url}." in mesh.log.read_text())
        assert token not in mesh.log.read_text()
