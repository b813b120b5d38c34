"""Uvicorn inside the service's own event loop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Literal

import uvicorn
from starlette.types import ASGIApp

from backstay.shared.limits import MAX_REQUEST_BYTES
from backstay.shared.settings import CannotStart


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service's process handles them."""
        yield


@asynccontextmanager
async def serve_http(
    app: ASGIApp,
    listen: str,
    grace_seconds: float,
    protocol: type[asyncio.Protocol] | Literal["httptools"] = "httptools",
) -> AsyncIterator[int]:
    """Gives the port, which the system chooses if `listen` says 0."""
    host, _, port = listen.rpartition(":")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), int(port)), family=family)
    except (OSError, ValueError, OverflowError) as error:
        raise CannotStart(f"Cannot listen on {listen}: {error}") from None
    async with serve_socket(app, listener, grace_seconds, protocol):
        yield listener.getsockname()[1]


@asynccontextmanager
async def serve_socket(
    app: ASGIApp,
    listener: socket.socket,
    grace_seconds: float,
    protocol: type[asyncio.Protocol] | Literal["httptools"] = "httptools",
) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        http=protocol,
        ws="none",  # The gateway's protocol imports one when it first needs it.
        ws_max_size=MAX_REQUEST_BYTES,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than the idle time of common load balancers, which should be the ones to close.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=int(grace_seconds),
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving
