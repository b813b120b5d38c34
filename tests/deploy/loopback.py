"""Runs rendered workloads as processes. Only addresses and the project's path are changed."""

import asyncio
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

from backstay.local.child import free_port, spawn, stop
from backstay.local.postgres import PrivatePostgres
from tests.deploy.workloads import POSTGRES_PASSWORD
from tests.support.mesh import PROJECT


class Loopback(ExitStack):
    def __init__(self, directory, workloads):
        super().__init__()
        self._directory = directory
        self._workloads = workloads
        self._log = directory / "log"
        self._postgres = PrivatePostgres(directory / "data", POSTGRES_PASSWORD)
        self.listens = {name: f"127.0.0.1:{free_port()}" for name in workloads}

    def log(self):
        return self._log.read_text()

    def start_postgres(self):
        postmaster = self._postgres.start()
        self.callback(stop, postmaster, signal.SIGINT)
        asyncio.run(self._create_database())
        return postmaster

    async def _create_database(self):
        """As PostgreSQL's image does, it is named after the user."""
        connection = await asyncpg.connect(self._postgres.url)
        await connection.execute("CREATE DATABASE backstay")
        await connection.close()

    def start(self, name):
        workload = self._workloads[name]
        root = self._directory / name
        root.mkdir()
        environment = {
            variable: self._local(name, variable, value)
            for variable, value in workload.environment.items()
        }
        image = {"HOME": str(root), "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        with self._log.open("ab") as log:
            command = ["backstay", *workload.arguments]
            process = spawn(command, env=image | environment, cwd=root, stdout=log, stderr=log)
        self.callback(stop, process)
        return process

    def _local(self, name, variable, value):
        """An address that leads nowhere is a KeyError, so none is ever looked up."""
        if variable == "BACKSTAY_LISTEN":
            return self.listens[name]
        if variable == "BACKSTAY_MONITOR_LISTEN":
            return f"127.0.0.1:{free_port()}"
        if variable == "BACKSTAY_PROJECT":
            return {self._workloads[name].project: str(PROJECT)}[value]
        if variable == "BACKSTAY_ARTIFACTS_DIR":
            return str(self._directory / "artifacts")
        if variable == "DATABASE_URL":
            host = _host_of(value)
            return value.replace(host, {"postgres:5432": _host_of(self._postgres.url)}[host])
        if variable.endswith("_ADDRESS"):
            targets = {
                f"dns:///{address}": f"dns:///{self.listens[callee]}"
                for callee, workload in self._workloads.items()
                for address in workload.addresses
            }
            return targets[value]
        return value


def _host_of(url):
    return urlsplit(url).netloc.rpartition("@")[2]
