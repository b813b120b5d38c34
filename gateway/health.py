"""Whether the gateway, and the services behind it, can serve."""

import asyncio
from collections.abc import Mapping
from typing import Any

from grpc_health.v1 import health_pb2, health_pb2_grpc
from starlette.requests import Request
from starlette.responses import Response

from backstay.errors import BackstayError, Code
from backstay.shared.rpc.channel import Peer
from gateway.responses import json_response
from gateway.services import RUNTIMES


async def live(_: Request) -> Response:
    return json_response({"status": "live"})


async def ready(services: Mapping[str, Peer], _: Request) -> Response:
    down = await _not_serving(services)
    status, code = ("unavailable", 503) if _stopping(services, down) else ("ready", 200)
    return json_response(
        {"status": status, "services": {name: name not in down for name in services}}, code
    )


async def require_ready(services: Mapping[str, Peer]) -> None:
    if down := _stopping(services, await _not_serving(services)):
        raise BackstayError(Code.RUNTIME_UNAVAILABLE, f"Not serving: {', '.join(sorted(down))}.")


def _stopping(services: Mapping[str, Peer], down: set[str]) -> set[str]:
    """Those whose absence leaves no run possible. A gateway that can serve any stays in use."""
    runtimes = services.keys() & RUNTIMES
    return down & {"session-store", *(runtimes if runtimes <= down else ())}


async def _not_serving(services: Mapping[str, Peer]) -> set[str]:
    answers = await asyncio.gather(*map(_serves, services.values()))
    return {name for name, serves in zip(services, answers, strict=True) if not serves}


async def _serves(service: Peer) -> bool:
    stub: Any = health_pb2_grpc.HealthStub(service.channel)
    try:
        answer: health_pb2.HealthCheckResponse = await service.call(
            stub.Check, health_pb2.HealthCheckRequest(), timeout=0.8, repeatable=True
        )
    except BackstayError:
        return False
    return answer.status == health_pb2.HealthCheckResponse.SERVING
