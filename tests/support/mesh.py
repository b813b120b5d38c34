"""`backstay serve` as a user starts it, with handles on its processes and its database."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import asyncpg

from backstay.local.child import spawn, stop
from backstay.shared.secret_names import SECRET_VARIABLES
from tests.support.api import Api
from tests.support.waiting import eventually

BACKSTAY = [sys.executable, "-P", "-m", "backstay"]
PROJECT = Path(__file__).with_name("project")


def clean_environment(**variables):
    """The machine's environment, less whatever would point a test at someone's real set-up."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in SECRET_VARIABLES
        and (name == "BACKSTAY_CACHE_DIR" or not name.startswith(("BACKSTAY_", "MODEL_", "OTEL_")))
    }
    inherited["BACKSTAY_RUNTIMES"] = "none"
    return inherited | {name: str(value) for name, value in variables.items()}


class Mesh:
    """It can be entered again after it was left, on the same data."""

    def __init__(self, directory, project=PROJECT, *, replicas=1, **variables):
        self.data_dir = directory / "data"
        self.log = directory / "serve.log"
        self.environment = clean_environment(**variables)
        self._command = [*BACKSTAY, "serve", project, "--data-dir", self.data_dir]
        self._command += ["--port", "0", "--replicas", str(replicas)]

    def __enter__(self):
        (self.data_dir / "mesh.json").unlink(missing_ok=True)
        with self.log.open("ab") as log:
            self.process = spawn(self._command, env=self.environment, stdout=log, stderr=log)
        try:
            eventually(self._has_started, seconds=240)  # The first start fetches PostgreSQL.
        except BaseException:
            stop(self.process)
            raise
        self.url = self.info["url"]
        self.admin = Api(self.url, self.info["adminToken"], "admin")
        return self

    def __exit__(self, *_):
        self.admin.close()
        stop(self.process, seconds=90)

    def _has_started(self):
        assert self.process.poll() is None, self.log.read_text()
        return (self.data_dir / "mesh.json").exists()

    @property
    def info(self):
        return json.loads((self.data_dir / "mesh.json").read_text())

    def address(self, service, replica=0):
        return self.info["grpc"][service][replica]

    def pid(self, service, replica=0):
        return self.info["pids"][service][replica]

    def restart(self, service, replica=0, how=signal.SIGKILL):
        """Signal one process, and wait until another has taken its place."""
        pid = self.pid(service, replica)
        os.kill(pid, how)
        eventually(lambda: self.pid(service, replica) != pid, seconds=60)

    def sql(self, statement, *arguments):
        async def fetch():
            connection = await asyncpg.connect(self.info["databaseUrl"])
            try:
                return [tuple(row) for row in await connection.fetch(statement, *arguments)]
            finally:
                await connection.close()

        return asyncio.run(fetch())

    def log_records(self):
        lines = self.log.read_text().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]
