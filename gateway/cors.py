"""Which pages may call: those on the listed origins, and each client session's own."""

import re

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from backstay.shared.client_sessions import is_for_origin
from gateway.fronts import BROWSER_HEADERS
from gateway.routes import ROUTES
from gateway.routes.clients import CLIENT_SESSIONS

_FOR_A_PAGE = re.compile(f"{CLIENT_SESSIONS}/([^/]+)/(?:chat/completions|receipts|close)")


def listed_in(setting: str | None) -> list[str]:
    return [origin.strip() for origin in setting.split(",")] if setting else []


def allowing(origins: str | None, app: ASGIApp) -> ASGIApp:
    """It goes round the whole application, so that a page can read a 500 too."""
    usual = _for_listed(origins, app)
    for_its_page = CORSMiddleware(
        app,
        allow_origin_regex=".+",
        allow_methods=["POST"],
        allow_headers=["*"],
        expose_headers=["Retry-After", "X-Should-Retry", "X-Request-Id"],
    )

    async def choose(scope: Scope, receive: Receive, send: Send) -> None:
        found = _FOR_A_PAGE.fullmatch(scope.get("path", ""))
        is_its_page = found and is_for_origin(found[1], Headers(scope=scope).get("origin", ""))
        await (for_its_page if is_its_page else usual)(scope, receive, send)

    return choose


def _for_listed(origins: str | None, app: ASGIApp) -> ASGIApp:
    if origins is None:
        return app
    named = [header for route in ROUTES for header in route.headers.values()]
    return CORSMiddleware(
        app,
        allow_origins=listed_in(origins),
        allow_methods=sorted({route.verb for route in ROUTES}),
        allow_headers=["Authorization", "Last-Event-ID", "traceparent", *named, *BROWSER_HEADERS],
        expose_headers=["Content-Disposition", "Retry-After", "X-Should-Retry", "Mcp-Session-Id"],
    )
