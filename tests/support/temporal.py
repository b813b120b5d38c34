"""A real Temporal server, on loopback, whose data outlasts a kill."""

import asyncio
import signal
import uuid
from contextlib import contextmanager

import pytest

from backstay.local.child import free_port, spawn, stop
from backstay.local.programs import temporal_bin
from tests.support.waiting import eventually

# The behaviour tests run on both.
BACKENDS = ["postgres", pytest.param("temporal", marks=pytest.mark.slow)]


class TemporalServer:
    def __init__(self, directory):
        self._directory = directory
        self._port = free_port()
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def new_variables(self):
        """Each installation needs a task queue of its own."""
        queue = uuid.uuid4().hex
        return {"BACKSTAY_TEMPORAL_ADDRESS": self.address, "BACKSTAY_TEMPORAL_TASK_QUEUE": queue}

    def start(self):
        home = self._directory / "home"
        home.mkdir(exist_ok=True)
        command = [temporal_bin() / "temporal", "server", "start-dev", "--headless"]
        command += ["--ip", "127.0.0.1", "--port", str(self._port)]
        command += ["--db-filename", self._directory / "temporal.db"]
        command += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"]
        # It would otherwise ask its makers for the newest version.
        environment = {"HOME": str(home), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        with (self._directory / "temporal.log").open("ab") as log:
            self._process = spawn(command, env=environment, stdout=log, stderr=log)
        eventually(self._has_started, seconds=90)

    def kill(self):
        stop(self._process, signal.SIGKILL)

    @contextmanager
    def away(self):
        self.kill()
        try:
            yield
        finally:
            self.start()

    def _has_started(self):
        assert self._process.poll() is None, (self._directory / "temporal.log").read_text()
        try:
            return self.ask(lambda client: client.service_client.check_health())
        except RuntimeError:
            return False

    def ask(self, question):
        from temporalio.client import Client  # It takes a second, which most tests need not spend.

        async def connect_and_ask():
            return await question(await Client.connect(self.address))

        return asyncio.run(connect_and_ask())

    def of(self, run, question):
        name = f"backstay-run-{run.id}"
        return self.ask(lambda client: question(client.get_workflow_handle(name)))

    def status(self, run):
        return self.of(run, lambda handle: handle.describe()).status.name

    def histories(self, run):
        """The events of each Temporal run that the newest continues, and its own. Oldest first."""

        async def fetch(client):
            found, run_id = [], None
            while run_id != "":
                handle = client.get_workflow_handle(f"backstay-run-{run.id}", run_id=run_id)
                found.insert(0, events := (await handle.fetch_history()).events)
                run_id = events[
                    0
                ].workflow_execution_started_event_attributes.continued_execution_run_id
            return found

        return self.ask(fetch)
