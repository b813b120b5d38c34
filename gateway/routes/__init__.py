"""Every REST route that is one call of a public RPC."""

from gateway.routes import (
    clients,
    directory,
    memory,
    operating,
    runs,
    runtimes,
    sessions,
    sign_ins,
    skills,
    teams,
)
from gateway.routes.route import UPDATE_MASK, Route
from gateway.routes.runs import EVENTS_PATH

__all__ = ["EVENTS_PATH", "ROUTES", "UPDATE_MASK", "UPLOAD_PATH", "Route"]

UPLOAD_PATH = "/api/artifacts"
ROUTES = [
    *runs.ROUTES,
    *sessions.ROUTES,
    *clients.ROUTES,
    *memory.ROUTES,
    *directory.ROUTES,
    *operating.ROUTES,
]
ROUTES += runtimes.ROUTES
ROUTES += skills.ROUTES
ROUTES += teams.ROUTES
ROUTES += sign_ins.ROUTES
