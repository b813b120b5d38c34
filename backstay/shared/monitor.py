"""A plain HTTP port for Prometheus and for probes, which cannot present a client certificate."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import prometheus_client

from backstay.errors import BackstayError
from backstay.shared.logs import log

Probe = Callable[[], Awaitable[object]]


@asynccontextmanager
async def serve_monitor(listen: str | None, probe: Probe) -> AsyncIterator[None]:
    """`probe` raises BackstayError when the service is not ready."""
    if listen is None:
        yield
        return
    # Imported here, since a service that is not monitored need not hold an HTTP server.
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import PlainTextResponse, Response
    from starlette.routing import Route

    from backstay.shared.http import serve_http

    async def metrics(_: Request) -> Response:
        content_type = prometheus_client.CONTENT_TYPE_LATEST
        return Response(prometheus_client.generate_latest(), headers={"content-type": content_type})

    async def live(_: Request) -> Response:
        return PlainTextResponse("live")

    async def ready(_: Request) -> Response:
        try:
            await probe()
        except BackstayError as error:
            return PlainTextResponse(error.message, 503)
        return PlainTextResponse("ready")

    paths = {"/metrics": metrics, "/health/live": live, "/health/ready": ready}
    app = Starlette(routes=[Route(path, answer) for path, answer in paths.items()])
    async with serve_http(app, listen, grace_seconds=1) as port:
        log.info("monitoring", extra={"port": port})
        yield
