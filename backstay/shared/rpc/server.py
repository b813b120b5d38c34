"""A gRPC server with health, reflection and a graceful stop."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import grpc
from google.protobuf.descriptor import FileDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from backstay.errors import BackstayError
from backstay.internal.relay.v1 import relay_pb2
from backstay.shared import tracing
from backstay.shared.directory import Directory
from backstay.shared.limits import MIB
from backstay.shared.monitor import Probe, serve_monitor
from backstay.shared.rpc.channel import KEEPALIVE_MS
from backstay.shared.rpc.handlers import Credentials, Method, OnRefusal
from backstay.shared.rpc.relay_servicer import RelayServicer
from backstay.shared.rpc.tls import load_tls
from backstay.shared.settings import CannotStart, ServiceSettings

LIVENESS = "live"

_OPTIONS = [
    # Otherwise two servers can share a port without either knowing.
    ("grpc.so_reuseport", 0),
    ("grpc.enable_channelz", 0),
    # Clients look for new replicas only when a connection ends. Open streams carry on.
    ("grpc.max_connection_age_ms", 60_000),
    ("grpc.keepalive_time_ms", 3 * KEEPALIVE_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
    # By default gRPC cancels calls at random once 1,000 are waiting for the event loop.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
]


class _Health(health.aio.HealthServicer):
    """Ready means that the service can reach what it needs. `live` asks only for an answer."""

    def __init__(self, probe: Probe) -> None:
        super().__init__()
        self._probe = probe

    async def Check(  # noqa: N802
        self, request: health_pb2.HealthCheckRequest, context: Any
    ) -> health_pb2.HealthCheckResponse:
        answer = health_pb2.HealthCheckResponse
        if request.service == LIVENESS:
            return answer(status=answer.SERVING)
        try:
            await self._probe()
        except BackstayError:
            return answer(status=answer.NOT_SERVING)
        return await super().Check(request, context)


@asynccontextmanager
async def serve_grpc(
    settings: ServiceSettings,
    directory: Directory,
    servicers: Mapping[FileDescriptor, object],
    *,
    grace_seconds: float,
    probe: Probe | None = None,
    on_refusal: OnRefusal | None = None,
    max_message_bytes: int = 4 * MIB,
) -> AsyncIterator[None]:
    """Serve the services of some proto files. Leaving gives open calls `grace_seconds` to end."""
    limit = ("grpc.max_receive_message_length", max_message_bytes)
    server = grpc.aio.server(options=[*_OPTIONS, limit], interceptors=tracing.server_interceptors())
    credentials = Credentials(settings.service_token.get_secret_value(), directory)
    probe = probe or directory.refresh
    checks = _Health(probe)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)

    names = [health.SERVICE_NAME, reflection.SERVICE_NAME]
    relay = RelayServicer()
    for file, servicer in {**servicers, relay_pb2.DESCRIPTOR: relay}.items():
        for service in file.services_by_name.values():
            methods = [Method(each, servicer, credentials, on_refusal) for each in service.methods]
            relay.offer(methods)
            handlers = {each.descriptor.name: each.handler() for each in methods}
            server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service.full_name, handlers)]
            )
            await checks.set(service.full_name, health_pb2.HealthCheckResponse.SERVING)
            names.append(service.full_name)
    reflection.enable_server_reflection(names, server)

    try:
        if tls := load_tls(settings):
            server.add_secure_port(settings.listen, tls.for_server(settings.listen))
        else:
            server.add_insecure_port(settings.listen)
    except RuntimeError:
        raise CannotStart(f"Cannot listen on {settings.listen}: is the port in use?") from None
    await server.start()
    try:
        async with serve_monitor(settings.monitor_listen, probe):
            yield
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(grace_seconds)
