"""`backstay serve` as a user starts it, with handles on its processes and its database."""

import asyncio
import json
import os
import signal
import sys
import threading
from functools import cache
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


@cache
def _database_loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class Mesh:
    """It can be entered again after it was left, on the same data."""

    def __init__(self, directory, project=PROJECT, *, replicas=1, program=BACKSTAY, **variables):
        self.data_dir = directory / "data"
        self.log = directory / "serve.log"
        self.environment = clean_environment(**variables)
        self._command = [*program, "serve", project, "--data-dir", self.data_dir]
        self._command += ["--port", "0", "--replicas", str(replicas)]
        self._pools = {}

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
        while self._pools:
            _database_loop().call_soon_threadsafe(self._pools.popitem()[1].terminate)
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
            url = self.info["databaseUrl"]
            if url not in self._pools:  # A new connection takes longer than most statements.
                self._pools[url] = await asyncpg.create_pool(
                    url, min_size=0, statement_cache_size=0
                )
            return [tuple(row) for row in await self._pools[url].fetch(statement, *arguments)]

        return asyncio.run_coroutine_threadsafe(fetch(), _database_loop()).result()

    def log_records(self):
        lines = self.log.read_text().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]
