"""`backstay serve` with default settings and a new database, and the scripted model beside it."""

import resource
import socket
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from backstay.local.child import spawn, stop
from tests.benchmarks.load.caller import calling
from tests.benchmarks.load.processes import use_of
from tests.support.mesh import Mesh, clean_environment

ROOT = Path(__file__).parents[3]
PROJECT = Path(__file__).with_name("project")


class Rig:
    def __init__(self, mesh, model_url, model_pid):
        self.mesh = mesh
        self.model_url = model_url
        self.model_pid = model_pid
        self.pids = mesh.info["pids"]

    def caller(self, token=None):
        return calling(self.mesh.url, token or self.mesh.admin.token)

    def check_nothing_restarted(self):
        assert self.mesh.info["pids"] == self.pids, self.mesh.log.read_text()[-4000:]

    def use(self):
        """Of each service, and of PostgreSQL."""
        self.check_nothing_restarted()
        return use_of(self.pids)


def positive(text):
    """The type of an option."""
    if (number := int(text)) < 1:
        raise ValueError
    return number


def _allow_open_files(count=None):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count or hard, hard))


@contextmanager
def _model():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "tests.benchmarks.load.model", str(listener.fileno())]
        process = spawn(command, env=clean_environment(), cwd=ROOT, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    try:
        yield url, process.pid
    finally:
        stop(process)


@contextmanager
def new_rig(replicas=1, project=PROJECT):
    _allow_open_files()
    with tempfile.TemporaryDirectory(prefix="backstay-bench-") as directory, _model() as (url, pid):
        _allow_open_files(1024)  # What a login shell or systemd would give it.
        with Mesh(Path(directory), project, replicas=replicas, MODEL_URL=url) as mesh:
            _allow_open_files()
            yield Rig(mesh, url, pid)
