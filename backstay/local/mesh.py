"""The whole mesh on one machine: PostgreSQL, and each service as its own process on loopback."""

import errno
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from backstay.local import LocalError
from backstay.local.child import free_port, spawn
from backstay.local.data_dir import (
    MESH_FILE,
    POSTGRES_PASSWORD,
    exclusive_use,
    load_secrets,
    write_private,
)
from backstay.local.encoders import DefaultEmbedding
from backstay.local.postgres import PrivatePostgres
from backstay.local.services import ESSENTIAL, EXTRAS, Service, chosen_runtimes, environment_for
from backstay.local.supervisor import Member, stop_together, wait_until
from backstay.shared.project import provider_key_variables
from backstay.shared.secret_names import ADMIN_TOKEN, DATABASE_URL

LOOPBACK = "127.0.0.1"
_POSTGRES = "postgres"
# Runs drain while everything that they need, their streams included, is still there.
_STOP_ORDER = (
    [Service.AGENT_SERVER, *EXTRAS],
    [Service.GATEWAY, Service.TOOL_HOST],
    [Service.MEMORY_SERVICE],
    [Service.SESSION_STORE],
    [_POSTGRES],
)
_STOP_SECONDS = 60  # Beyond any time that the operator gives runs to drain.


@dataclass(frozen=True)
class MeshOptions:
    project: Path
    data_dir: Path
    host: str = LOOPBACK
    port: int = 8080
    replicas: int = 1
    log: Path | None = None  # Standard error, by default.


class Mesh:
    def __init__(self, options: MeshOptions, environ: Mapping[str, str]) -> None:
        self._options = options
        self._members: list[Member] = []
        secrets = load_secrets(options.data_dir, environ)
        password = secrets.pop(POSTGRES_PASSWORD)
        self._environ = {**environ, **secrets, "BACKSTAY_PROJECT": str(options.project.absolute())}
        self._environ["BACKSTAY_SHARED_PROJECT"] = "true"
        self._environ.setdefault("BACKSTAY_FETCH_BUBBLEWRAP", "true")
        self._environ["BACKSTAY_UNWATCHED"] = str(options.data_dir.absolute())
        if not (environ.get("BACKSTAY_ARTIFACTS_DIR") or environ.get("BACKSTAY_ARTIFACTS_BUCKET")):
            self._environ["BACKSTAY_ARTIFACTS_DIR"] = str(options.data_dir.resolve() / "artifacts")
        self._embedding = DefaultEmbedding(environ)
        self._environ |= self._embedding.settings
        if not environ.get(DATABASE_URL):
            postgres = PrivatePostgres(options.data_dir, password)
            self._environ[DATABASE_URL] = postgres.url
            self._members.append(Member(_POSTGRES, postgres.start, signal.SIGINT))

        self._gateway = (options.host, options.port or free_port())
        self._grpc: dict[Service, list[tuple[str, int]]] = {
            service: [(LOOPBACK, free_port()) for _ in range(options.replicas)]
            for service in (*ESSENTIAL, *chosen_runtimes(environ))
            if service is not Service.GATEWAY
        }
        for service, addresses in self._grpc.items():
            self._environ[service.address_variable] = "ipv4:" + ",".join(map(_joined, addresses))

        provider_keys = provider_key_variables(options.project)
        model_keys = provider_key_variables(options.project, of_models=True)
        for service, addresses in {**self._grpc, Service.GATEWAY: [self._gateway]}.items():
            for address in addresses:
                env = environment_for(service, self._environ, provider_keys, model_keys)
                env["BACKSTAY_LISTEN"] = _joined(address)
                if service is not Service.TOOL_HOST:
                    # glibc would give each of gRPC's threads a heap of its own to grow.
                    env.setdefault("MALLOC_ARENA_MAX", "1")
                self._members.append(Member(service, partial(self._launch, service, env)))

    @property
    def url(self) -> str:
        return f"http://{_joined(_reachable(self._gateway))}"

    def start(self) -> None:
        """A service opens its port only once it can serve. The gateway's opens last."""
        log = self._options.log
        hint = f"See {log}." if log else "Its log is above."
        needed = [member for member in self._members if member.name not in EXTRAS]
        for member in self._members:
            if member.name == Service.GATEWAY:
                wait_until(self._inner_ports_are_open, needed, hint)
                self._embedding.wait_briefly()
            member.start()
        wait_until(lambda: _is_open(_reachable(self._gateway)), needed, hint)
        self._describe()

    def _inner_ports_are_open(self) -> bool:
        """An optional service that cannot start holds nothing up, and is tried again later."""
        failed = {each.name for each in self._members if each.name in EXTRAS and not each.running}
        return all(all(map(_is_open, at)) for name, at in self._grpc.items() if name not in failed)

    def supervise(self) -> NoReturn:
        while True:
            time.sleep(0.1)
            for member in self._members:
                if member.revive():
                    self._describe()

    def stop(self) -> None:
        seconds = float(_STOP_SECONDS)
        with suppress(KeyError, ValueError):  # The services themselves refuse a bad value.
            seconds += float(self._environ["BACKSTAY_DRAIN_SECONDS"])
        for names in _STOP_ORDER:
            stop_together((each for each in self._members if each.name in names), seconds)

    def _launch(self, service: Service, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        log = self._options.log
        with log.open("ab") if log else nullcontext() as file:
            return spawn(service.command, env=env, stderr=file)

    def _describe(self) -> None:
        pids: dict[str, list[int]] = {_POSTGRES: []}
        for member in self._members:
            if member.process:
                pids.setdefault(member.name, []).append(member.process.pid)
        description = {
            "url": self.url,
            "adminToken": self._environ[ADMIN_TOKEN],
            "databaseUrl": self._environ[DATABASE_URL],
            "grpc": {name: [*map(_joined, addresses)] for name, addresses in self._grpc.items()},
            "pids": pids,
        }
        write_private(self._options.data_dir / MESH_FILE, description)


@contextmanager
def running_mesh(options: MeshOptions, environ: Mapping[str, str] = os.environ) -> Iterator[Mesh]:
    _check_project(options.project, environ)
    with exclusive_use(options.data_dir):
        require_free(options.host, options.port)
        mesh = Mesh(options, environ)
        try:
            mesh.start()
            yield mesh
        finally:
            mesh.stop()


def require_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            option = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
            problem = f"Cannot listen on {_joined((host, port))}: {error.strerror}."
            raise LocalError(f"{problem} Give another {option}.") from None


def _check_project(project: Path, environ: Mapping[str, str]) -> None:
    """In a process of its own, so that no module code runs in this one."""
    command = [sys.executable, "-P", "-m", "backstay", "check", "--", str(project)]
    if subprocess.run(command, env=environ, stdout=subprocess.DEVNULL, check=False).returncode:
        raise LocalError("Nothing was started.")


def _joined(address: tuple[str, int]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _reachable(address: tuple[str, int]) -> tuple[str, int]:
    host, port = address
    return {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host), port


def _is_open(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, timeout=1).close()
    except OSError:
        return False
    return True
