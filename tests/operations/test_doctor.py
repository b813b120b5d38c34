import asyncio
import json
import os
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from backstay.doctor.database import check_database
from backstay.doctor.settings import check_settings, check_tls
from backstay.local.services import ESSENTIAL
from backstay.shared.storage.setup import migrate_all, rotate_all
from tests.operations.tools import Cluster, backstay, name_in, new_secret, postgres_program, psql
from tests.support.mesh import clean_environment
from tests.support.settings import storage_settings

KEY, PREVIOUS = "BACKSTAY_ENCRYPTION_KEY", "BACKSTAY_PREVIOUS_ENCRYPTION_KEY"
TOKEN = "BACKSTAY_SERVICE_TOKEN"
PROVIDER_KEY = "the-provider-key"


class _Models(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        shown = self.headers["authorization"]
        listing = {"data": [{"id": "scripted"}, {"id": "llama3:latest"}]}
        status, body = {
            "/v1/models": (200, listing) if shown == f"Bearer {PROVIDER_KEY}" else (401, shown),
            "/page/models": (200, "A web page."),
            "/moved/models": (302, ""),
        }.get(self.path, (404, ""))
        self.send_response_only(status)
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Models) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_address():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def write_project(directory, **deployments):
    config = {"deployments": deployments, "routes": {"agent.fast": list(deployments)}}
    (directory / "backstay.yaml").write_text(json.dumps(config))
    return directory


def assert_says(said, *patterns):
    for pattern in patterns:
        assert re.search(f"^{pattern}", said, re.MULTILINE), f"No {pattern!r} in:\n{said}"


def test_a_sound_set_up_passes(mesh, provider, tmp_path):
    deployment = {"endpoint": f"{provider.url}/v1", "model": "scripted", "api_key": "${MODEL_KEY}"}
    write_project(tmp_path, main=deployment)
    (tmp_path / ".env").write_text(f"MODEL_KEY={PROVIDER_KEY}")

    status, said = backstay("doctor", "--data-dir", mesh.data_dir, cwd=tmp_path)

    *lines, summary = said.splitlines()
    assert (status, summary) == (0, "Faults: 0. Warnings: 0."), said
    assert {line.split()[1].rstrip(":") for line in lines} == {
        *("settings", "project", "deployment", *ESSENTIAL),
        *("database", "session_store", "memory_service"),
    }
    assert_says(said, "ok +session-store .*takes the service token")
    for secret in (
        PROVIDER_KEY,
        *json.loads((mesh.data_dir / "secrets.json").read_text()).values(),
    ):
        assert secret not in said


def test_each_deployments_trouble_is_named(provider, closed_address, tmp_path):
    def deployment(path="/v1", model="scripted", key="GOOD_KEY", origin=provider.url):
        given = {"api_key": f"${{{key}}}"} if key else {}
        return {"endpoint": origin + path, "model": model, **given}

    write_project(
        tmp_path,
        tagged=deployment(model="llama3"),
        misspelt=deployment(model="scriptd"),
        refused=deployment(key="BAD_KEY"),
        unset=deployment(key="UNSET_KEY"),
        keyless=deployment(key=None),
        pathless=deployment(path=""),
        page=deployment(path="/page"),
        moved=deployment(path="/moved"),
        down=deployment(origin=f"http://{closed_address}"),
    )

    status, said = backstay("doctor", tmp_path, GOOD_KEY=PROVIDER_KEY, BAD_KEY="a-revoked-key")

    assert status == 1
    assert_says(
        said,
        "ok +deployment tagged",
        "fault +deployment misspelt: .*Did you mean 'scripted'",
        "fault +deployment refused: .*refused the key .*Set BAD_KEY",
        "fault +deployment unset: .*UNSET_KEY, which is unset",
        "fault +deployment keyless: .*Add `api_key`",
        "fault +deployment pathless: .*HTTP 404.*/v1",
        "fault +deployment page: .*did not answer with a list",
        "fault +deployment moved: .*HTTP 302",
        "fault +deployment down: .*could not be reached",
        "Faults: 8",
    )
    assert "/elsewhere" not in provider.paths


def test_a_broken_project_and_an_absent_mesh_are_named_and_left_alone(tmp_path):
    write_project(tmp_path, main={"endpoint": "nonsense", "model": "any"})

    status, said = backstay("doctor", tmp_path, "--data-dir", tmp_path / "data")

    assert status == 1
    assert_says(said, "fault +project: .*backstay.yaml:1: `endpoint`", "fault +mesh: No mesh")
    assert [path.name for path in tmp_path.iterdir()] == ["backstay.yaml"]


def test_finding_nothing_is_no_pass(tmp_path):
    status, said = backstay("doctor", cwd=tmp_path)
    assert status == 1
    assert_says(said, "fault +set-up: There is nothing here")


def test_each_replica_in_the_environment_is_asked(mesh, closed_address, tmp_path):
    agents = mesh.address("agent-server")

    status, said = backstay(
        "doctor",
        cwd=tmp_path,
        BACKSTAY_SESSION_STORE_ADDRESS=mesh.address("session-store"),
        BACKSTAY_AGENT_SERVER_ADDRESS=f"ipv4:{agents},{closed_address}",
        **{TOKEN: new_secret()},
    )

    assert status == 1
    assert_says(
        said,
        f"ok +agent-server {agents}",
        f"fault +agent-server {closed_address}: Nothing listens there",
        f"fault +session-store .*It refuses {TOKEN}",
        "Faults: 2",
    )


@pytest.fixture
def set_environment(monkeypatch):
    def set_to(**variables):
        environ = clean_environment(**variables)
        monkeypatch.setattr(os, "environ", environ)
        return environ

    return set_to


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"BACKSTAY_GATEWAY_PORT_8080_TCP": "x", "BACKSTAY_GATEWAY_SERVICE_HOST": "x"}, "ok"),
        ({"BACKSTAY_ENCRYPTON_KEY": "hush"}, f"fault .*Did you mean {KEY}"),
        ({"BACKSTAY_DATABASE_URL": "hush"}, "fault .*Did you mean DATABASE_URL"),
        ({"BACKSTAY_COLOUR": "hush"}, "warning .*BACKSTAY_COLOUR is not a setting"),
        ({TOKEN: "hush"}, f"fault .*{TOKEN} is invalid: .*at least 32"),
        ({PREVIOUS: "hush"}, f"fault .*{PREVIOUS} is invalid: .*at least 32"),
        ({"BACKSTAY_MAX_ACTIVE_RUNS": "0"}, "fault .*BACKSTAY_MAX_ACTIVE_RUNS is invalid"),
        ({KEY: "hush" * 8, PREVIOUS: "hush" * 8}, "fault .*is the same as"),
        ({"BACKSTAY_LISTEN": "127.0.0.1:0"}, f"fault .*{TOKEN} is not set"),
        ({"BACKSTAY_LISTEN": "127.0.0.1:0", "DATABASE_URL": "hush"}, f"fault .*{KEY} is not set"),
    ],
)
def test_settings(set_environment, variables, expected):
    said = "\n".join(map(str, check_settings(set_environment(**variables), deployed=False)))
    assert_says(said, expected)
    assert "hush" not in said


@pytest.mark.parametrize(("last_day", "verdict"), [(90, "ok"), (3, "warning"), (-1, "fault")])
def test_a_certificates_expiry(set_environment, authority, last_day, verdict):
    set_environment(**authority.issue(days=(-9, last_day)))
    assert [finding.verdict for finding in check_tls()[1]] == [verdict]


def diagnose(url, **variables):
    return "\n".join(map(str, asyncio.run(check_database({"DATABASE_URL": url, **variables}))))


def test_a_database_through_its_life(database_url):
    old, new = new_secret(), new_secret()
    both = storage_settings(database_url, new, old)

    def examined(**variables):
        dump = "pg_dump", "--restrict-key=same", database_url
        before = postgres_program(*dump)
        said = diagnose(database_url, **variables)
        assert postgres_program(*dump) == before
        return said

    assert_says(examined(**{KEY: old}), "warning session_store: .*backstay migrate")

    asyncio.run(migrate_all(storage_settings(database_url, old)))
    assert {line.split()[0] for line in examined(**{KEY: old}).splitlines()} == {"ok"}
    assert_says(examined(), f"fault +session_store: .*{KEY} is not set")
    assert_says(examined(**{KEY: new}), f"fault +memory_service: {KEY} is not the key")
    assert_says(examined(**{KEY: new, PREVIOUS: old}), "warning session_store: .*rotate-key")

    asyncio.run(rotate_all(both))
    assert_says(examined(**{KEY: new, PREVIOUS: old}), f"warning .*no longer needs {PREVIOUS}")

    psql(database_url, "DELETE FROM memory_service.migrations")
    assert_says(examined(**{KEY: new}), "warning memory_service: .*pending: 0001_initial.sql")


def test_a_user_who_may_not_migrate(cluster, database_url):
    name = name_in(database_url)
    psql(cluster.url, f"REVOKE CREATE ON DATABASE {name} FROM {name}")
    assert_says(diagnose(database_url), "fault +session_store: .*CREATE on the database")


def test_a_server_that_is_unfit_and_then_gone(tmp_path):
    with Cluster(tmp_path) as cluster:
        psql(
            cluster.url,
            "ALTER SYSTEM SET superuser_reserved_connections = 195",
            "ALTER SYSTEM SET synchronous_commit = off",
            "ALTER SYSTEM SET default_transaction_read_only = on",
        )
    with cluster:
        assert_says(
            diagnose(cluster.url),
            "fault +database: It is read-only",
            "fault +database: With synchronous_commit off",
            "fault +database: Only 5 of its 200 connections are free",
        )
    assert_says(diagnose(cluster.url), "fault +database: Cannot reach .*Connection refused")
