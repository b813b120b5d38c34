import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from backstay.shared.http import serve_http
from backstay.shared.monitor import serve_monitor
from backstay.shared.process import run_service
from backstay.shared.rpc.channel import connect
from backstay.shared.settings import GatewaySettings
from backstay.shared.store.feed import EventFeed
from gateway.app import build_app
from gateway.connection import Connection
from gateway.console.cookies import joining
from gateway.cors import allowing, listed_in
from gateway.health import require_ready
from gateway.languages import negotiating
from gateway.services import DOCUMENTS, SPEECH
from gateway.sse import EventStreams


@asynccontextmanager
async def serving(settings: GatewaySettings) -> AsyncIterator[None]:
    async with (
        connect(settings.session_store_address, settings) as store,
        connect(settings.agent_server_address, settings) as agents,
        connect(settings.memory_service_address, settings) as memory,
        EventFeed(store, settings.stream_heartbeat_seconds).running() as feed,
        AsyncExitStack() as optional,
    ):
        streams = EventStreams(feed)
        services = {"session-store": store, "agent-server": agents, "memory-service": memory}
        addresses = {
            DOCUMENTS: settings.document_service_address,
            SPEECH: settings.speech_service_address,
        }
        for name, address in addresses.items():
            if address:
                services[name] = await optional.enter_async_context(connect(address, settings))
        origins = settings.cors_origins
        app = allowing(origins, joining(build_app(services, streams, listed_in(origins))))
        async with (
            serve_monitor(settings.monitor_listen, partial(require_ready, services)),
            serve_http(negotiating(app), settings.listen, settings.drain_seconds, Connection),
        ):
            yield
            streams.close_all()


sys.exit(run_service("gateway", GatewaySettings, serving))
