"""Asks each replica whether it is ready, and the session store whether it takes the token."""

import asyncio
import socket
from collections.abc import Mapping
from typing import Any

import grpc
import httpx
from grpc_health.v1 import health_pb2, health_pb2_grpc

from backstay.doctor.findings import ANSWER_SECONDS, Finding, fault, ok
from backstay.errors import Code
from backstay.internal.store.v1.directory_pb2 import ReadDirectoryRequest
from backstay.internal.store.v1.directory_pb2_grpc import DirectoryServiceStub
from backstay.internal.store.v1.releases_pb2 import ReadToolHostsRequest
from backstay.internal.store.v1.releases_pb2_grpc import ReleaseStoreServiceStub
from backstay.local.services import EXTRAS, Service
from backstay.shared.project_status import problems_in
from backstay.shared.rpc.channel import bearer, open_channel
from backstay.shared.rpc.tls import Tls, naming_options
from backstay.shared.secret_names import SERVICE_TOKEN
from backstay.statuses import from_rpc_error

_NEEDS = {
    Service.SESSION_STORE: "PostgreSQL",
    Service.MEMORY_SERVICE: f"PostgreSQL, and a session store that takes its {SERVICE_TOKEN}",
    Service.TOOL_HOST: f"a session store that takes its {SERVICE_TOKEN}",
    Service.AGENT_SERVER: f"a session store that takes its {SERVICE_TOKEN}, and a tool host",
    **dict.fromkeys(EXTRAS, f"a session store that takes its {SERVICE_TOKEN}, and a tool host"),
}


async def check_services(
    targets: Mapping[Service, str], token: str | None, tls: Tls | None
) -> list[Finding]:
    checks = (_check_service(service, target, token, tls) for service, target in targets.items())
    findings = [finding for found in await asyncio.gather(*checks) for finding in found]
    if token and token.isascii() and token.isprintable() and Service.SESSION_STORE in targets:
        findings += await _check_served_project(targets[Service.SESSION_STORE], token, tls)
    return findings


async def _check_served_project(store: str, token: str, tls: Tls | None) -> list[Finding]:
    async with open_channel(grpc.aio, store, tls) as channel:
        try:
            found = await ReleaseStoreServiceStub(channel).ReadToolHosts(
                ReadToolHostsRequest(), metadata=bearer(token), timeout=ANSWER_SECONDS
            )
        except grpc.RpcError:
            return []  # The store's own finding says why.
    return [fault("served project", problem) for problem in problems_in(found)]


async def _check_service(
    service: Service, target: str, token: str | None, tls: Tls | None
) -> list[Finding]:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            replicas, options = await _replicas_of(target)
    except (OSError, UnicodeError):
        return [fault(service, f"{target} does not resolve. Check {service.address_variable}.")]

    async def check(address: str) -> Finding:
        async with open_channel(grpc.aio, address, tls, *options) as channel:
            return await _check_replica(service, f"{service} {address}", channel, token, tls)

    return await asyncio.gather(*map(check, replicas))


async def _replicas_of(target: str) -> tuple[list[str], list[tuple[str, str]]]:
    """The addresses, and the options that make a certificate count as it does for the target."""
    if options := naming_options(target):
        return target.partition(":")[2].split(","), options
    name = target.removeprefix("dns:///").removeprefix("dns:")
    host, _, port = name.rpartition(":")
    if "/" in name or not port.isdigit():  # Such as a Unix socket, which is left to gRPC.
        return [target], []
    found = await asyncio.get_running_loop().getaddrinfo(
        host.strip("[]"), port, type=socket.SOCK_STREAM
    )
    # A name with both kinds of address would otherwise list each replica twice.
    addresses = {f"{at[0]}:{port}" for family, *_, at in found if family == socket.AF_INET}
    addresses = addresses or {f"[{at[0]}]:{port}" for *_, at in found}
    return sorted(addresses), [("grpc.default_authority", name)]


async def _check_replica(
    service: Service, subject: str, channel: grpc.aio.Channel, token: str | None, tls: Tls | None
) -> Finding:
    health: Any = health_pb2_grpc.HealthStub(channel)
    try:
        answer = await health.Check(health_pb2.HealthCheckRequest(), timeout=ANSWER_SECONDS)
    except grpc.RpcError as failure:
        return fault(subject, _why_silent(failure, tls))
    if answer.status != health_pb2.HealthCheckResponse.SERVING:
        return fault(subject, f"It is not ready. It needs {_NEEDS[service]}: see its log.")
    # The others are ready only while the store takes their token, so it alone need be asked.
    if service is not Service.SESSION_STORE or not token:
        return ok(subject, "It is ready.")
    mend = "Give every service, and this command, the same one."
    if not (token.isascii() and token.isprintable()):
        return fault(subject, f"{SERVICE_TOKEN} holds characters that no token has. {mend}")
    try:
        await DirectoryServiceStub(channel).ReadDirectory(
            ReadDirectoryRequest(after_revision=2**63 - 1),
            metadata=bearer(token),
            timeout=ANSWER_SECONDS,
        )
    except grpc.RpcError as failure:
        error = from_rpc_error(failure)
        if error.code == Code.UNAUTHENTICATED:
            return fault(subject, f"It refuses {SERVICE_TOKEN}. {mend}")
        return fault(subject, f"{error.message} See its log.")
    return ok(subject, "It is ready, and takes the service token.")


def _why_silent(failure: grpc.RpcError, tls: Tls | None) -> str:
    """gRPC tells the causes apart only in its text."""
    details = (failure.details() or "").lower()
    if failure.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
        return "It did not answer in time. Check the network, and restart it if it hangs."
    if "connection refused" in details:
        return "Nothing listens there. Start it, or correct the address."
    if "hostname verification" in details or "is not in peer certificate" in details:
        return "Its certificate is not for the name in its address. Issue one that is."
    if tls:
        return "No connection was made. Check that it uses mutual TLS, under the same authority."
    return "No connection was made. If it runs with mutual TLS, set BACKSTAY_TLS_* here too."


def check_gateway(url: str) -> Finding:
    subject = f"gateway {url}"
    try:
        response = httpx.get(f"{url}/health/ready", timeout=ANSWER_SECONDS, trust_env=False)
    except httpx.HTTPError as error:
        cause = type(error).__name__
        return fault(subject, f"It did not answer ({cause}). Start `backstay serve`.")
    if response.is_success:
        return ok(subject, "It is ready.")
    return fault(subject, "It is not ready. Mend the services behind it.")
