"""Whether the gateway, and the services behind it, can serve."""

import asyncio
from collections.abc import Mapping
from typing import Any

from grpc_health.v1 import health_pb2, health_pb2_grpc
from starlette.requests import Request
from starlette.responses import Response

from backstay.errors import BackstayError
from backstay.shared.rpc.channel import Peer
from gateway.responses import json_response

# Runs work without it, so its absence takes no gateway out of a load balancer.
_OPTIONAL = {"memory-service"}


async def live(_: Request) -> Response:
    return json_response({"status": "live"})


async def ready(services: Mapping[str, Peer], _: Request) -> Response:
    answers = dict(
        zip(services, await asyncio.gather(*map(_serves, services.values())), strict=True)
    )
    is_ready = all(serves or name in _OPTIONAL for name, serves in answers.items())
    body = {"status": "ready" if is_ready else "unavailable", "services": answers}
    return json_response(body, 200 if is_ready else 503)


async def _serves(service: Peer) -> bool:
    stub: Any = health_pb2_grpc.HealthStub(service.channel)
    try:
        answer: health_pb2.HealthCheckResponse = await service.call(
            stub.Check, health_pb2.HealthCheckRequest(), timeout=0.8, repeatable=True
        )
    except BackstayError:
        return False
    return answer.status == health_pb2.HealthCheckResponse.SERVING
