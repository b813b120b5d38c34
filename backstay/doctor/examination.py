"""Works out which parts of a set-up are here, and has each one checked."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from backstay.doctor import database, project, search, services, settings, temporal
from backstay.doctor.findings import Finding, fault
from backstay.local import LocalError
from backstay.local.data_dir import MESH_FILE, load_secrets
from backstay.local.services import Service
from backstay.shared.secret_names import DATABASE_URL, SERVICE_TOKEN


class _LocalMesh(msgspec.Struct, rename="camel"):
    url: str
    database_url: str
    grpc: dict[str, list[str]]


def examine(directory: Path | None, data_dir: Path | None) -> Iterator[Finding]:
    """`None` is a part that is not here. Of the environment, each check sees the same copy."""
    environ = {name: value for name, value in os.environ.items() if value}
    targets: dict[Service, str] = {
        service: environ[service.address_variable]
        for service in Service
        if service.address_variable in environ and service is not Service.GATEWAY
    }
    if not (directory or data_dir or settings.any_given(environ)):
        mend = "Give a project's directory or --data-dir, or run this in a service's environment."
        yield fault("set-up", f"There is nothing here to check. {mend}")
        return

    yield from settings.check_settings(environ, deployed=bool(targets))
    tls, tls_findings = settings.check_tls()
    yield from tls_findings
    yield from search.check_models()
    yield from temporal.check_temporal()
    if directory:
        yield from project.check_project(directory, environ)

    gateway_url = None
    if data_dir:
        try:
            environ |= _local_secrets(data_dir, environ)
            mesh = _read_mesh(data_dir)
        except LocalError as problem:
            yield fault("mesh", str(problem))
        else:
            gateway_url = mesh.url
            environ.setdefault(DATABASE_URL, mesh.database_url)
            targets = {Service(name): "ipv4:" + ",".join(at) for name, at in mesh.grpc.items()}
    # With TLS files that do not work every replica would seem to be down.
    if tls or not tls_findings:
        yield from asyncio.run(services.check_services(targets, environ.get(SERVICE_TOKEN), tls))
    if gateway_url:
        yield services.check_gateway(gateway_url)
    yield from asyncio.run(database.check_database(environ))


def _local_secrets(data_dir: Path, environ: dict[str, str]) -> dict[str, str]:
    # `load_secrets` would make them.
    return load_secrets(data_dir, environ) if (data_dir / "secrets.json").exists() else {}


def _read_mesh(data_dir: Path) -> _LocalMesh:
    try:
        return msgspec.json.decode((data_dir / MESH_FILE).read_bytes(), type=_LocalMesh)
    except OSError as error:
        problem = f"No mesh is running in {data_dir} ({error.strerror})."
        raise LocalError(f"{problem} Start `backstay serve`, or give its --data-dir.") from None
    except msgspec.DecodeError:
        raise LocalError(f"{data_dir / MESH_FILE} is damaged. Restart `backstay serve`.") from None
