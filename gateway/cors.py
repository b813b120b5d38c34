"""Lets pages on the listed origins call the API. With none listed, browsers let no page do so."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from gateway.routes import ROUTES


def allowing(origins: str | None, app: ASGIApp) -> ASGIApp:
    """It goes round the whole application, so that a page can read a 500 too."""
    if origins is None:
        return app
    named = [header for route in ROUTES for header in route.headers.values()]
    return CORSMiddleware(
        app,
        allow_origins=[origin.strip() for origin in origins.split(",")],
        allow_methods=sorted({route.verb for route in ROUTES}),
        allow_headers=["Authorization", "Last-Event-ID", "traceparent", *named],
        expose_headers=["Content-Disposition", "Retry-After"],
    )
