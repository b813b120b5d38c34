import base64
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from tests.support.mesh import PROJECT
from tests.support.temporal import BACKENDS


def new_secret():
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()


SECRETS = [new_secret(), new_secret()]
SERVICE_TOKEN = os.urandom(16).hex()


class Receiver(ThreadingHTTPServer):
    """Keeps what each path was sent. `statuses` has a path's answer, and None gives no answer."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received, self.statuses, self.closing = [], {}, threading.Event()

    def of_run(self, path, run_id):
        return [
            (headers, body) for at, headers, body in self.received if at == path and run_id in body
        ]

    def types(self, path, run_id):
        return sorted(json.loads(body)["type"] for _, body in self.of_run(path, run_id))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        status = self.server.statuses.get(self.path, 204)
        self.server.received.append((self.path, dict(self.headers), body))
        if status is None:
            self.server.closing.wait()
            return
        self.send_response(status)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="package")
def receiver():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield receiver
        receiver.closing.set()
        receiver.shutdown()


@pytest.fixture(scope="package", params=BACKENDS)
def site(request, new_mesh, tmp_path_factory, receiver):
    """Two replicas of everything. `declare` replaces the project's schedules."""
    path = tmp_path_factory.mktemp("background") / "project"
    shutil.copytree(Path(__file__).with_name("project"), path)
    shutil.copy(PROJECT / "modules" / "probe.py", path / "modules")
    config = yaml.safe_load((path / "backstay.yaml").read_text())

    def declare(**schedules):
        (path / "next").write_text(json.dumps(config | {"schedules": schedules}))
        (path / "next").replace(path / "backstay.yaml")

    variables = {"RECEIVER": receiver.url, "HOOK_SECRET": " ".join(SECRETS)}
    variables["BACKSTAY_SERVICE_TOKEN"] = SERVICE_TOKEN
    if request.param == "temporal":
        variables |= request.getfixturevalue("temporal").new_variables()
    with new_mesh(path, replicas=2, BACKSTAY_RELOAD_SECONDS=0.2, **variables) as mesh:
        mesh.declare = declare
        yield mesh
    assert [record for record in mesh.log_records() if record["level"] == "error"] == []
    assert not any(secret in mesh.log.read_text() for secret in SECRETS)


@pytest.fixture
def owner(site):
    with site.admin.new_actor("member") as api:
        yield api
