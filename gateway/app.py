"""The HTTP application."""

from collections.abc import Collection, Mapping
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute

from backstay.errors import BackstayError
from backstay.shared import metrics, tracing
from backstay.shared.rpc.channel import Peer
from backstay.shared.rpc.relay import Relay
from backstay.shared.store.artifacts import CONTENT_PATH
from gateway import fronts, health, openapi
from gateway.console import cookies, files
from gateway.fronts import Endpoint
from gateway.responses import error_response, json_response
from gateway.routes import EVENTS_PATH, ROUTES, UPLOAD_PATH
from gateway.routes.runtimes import EVENTS_PATHS, SOCKETS
from gateway.services import RUNTIMES, AnyOf
from gateway.sockets import Bridge
from gateway.sse import EventStreams
from gateway.transfers import Transfers
from gateway.translation import endpoint


def build_app(
    services: Mapping[str, Peer], streams: EventStreams, origins: Collection[str]
) -> Starlette:
    document = openapi.document()

    async def describe(_: Request) -> Response:
        return json_response(document)

    agents, memory = Relay(services["agent-server"]), Relay(services["memory-service"])
    routes: list[BaseRoute] = [Route(EVENTS_PATH, streams, methods=["GET"])]
    any_runtime = AnyOf(services, RUNTIMES)
    for route in ROUTES:
        is_memory = route.rpc.full_name.startswith("backstay.memory.")
        service: Relay | AnyOf = memory if is_memory else agents
        if route.services:
            service = AnyOf(services, route.services)
        elif route.rpc.containing_service.name == "ArtifactService":
            service = any_runtime
        measured = _measured(f"{route.verb} {route.path}", endpoint(route, service))
        routes.append(Route(route.path, measured, methods=[route.verb]))
    for verb, path, answer in fronts.endpoints(agents, streams, origins):
        routes.append(Route(path, _measured(f"{verb} {path}", answer), methods=[verb]))
    transfers = Transfers(any_runtime, services["session-store"])
    routes += [
        Route(UPLOAD_PATH, _measured(f"POST {UPLOAD_PATH}", transfers.upload), methods=["POST"]),
        Route(CONTENT_PATH, _measured(f"GET {CONTENT_PATH}", transfers.download)),
        *(Route(path, streams, methods=["GET"]) for path in EVENTS_PATHS.values()),
        *(WebSocketRoute(each.path, Bridge(each, services)) for each in SOCKETS),
        Route("/health/live", health.live),
        Route("/health/ready", partial(health.ready, services)),
        Route("/openapi.json", describe),
        Route(
            cookies.COOKIE_PATH, partial(cookies.keep_or_drop, agents), methods=["POST", "DELETE"]
        ),
        *files.routes(),
    ]
    handlers = dict.fromkeys((BackstayError, HTTPException, Exception), error_response)
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.router.redirect_slashes = False  # Behind a proxy, the redirect would name the wrong host.
    return app


def _measured(name: str, answer: Endpoint) -> Endpoint:
    seconds = metrics.HTTP_SECONDS.labels(name)

    async def measured(request: Request) -> Response:
        with seconds.time(), tracing.span(name, request.headers.get("traceparent", "")):
            return await answer(request)

    return measured
