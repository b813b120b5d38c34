"""A run's events as server-sent events."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from backstay.agent.v1.events_pb2 import RunEvent
from backstay.errors import BackstayError, Code
from backstay.shared import metrics
from backstay.shared.http_answers import HEARTBEAT, STREAM_HEADERS, data_frame
from backstay.shared.rpc.handlers import bearer_token
from backstay.shared.store.feed import EventFeed
from gateway.shapes import event_json

_HEADERS = [(name.encode(), value.encode()) for name, value in STREAM_HEADERS.items()]
_CURSOR = re.compile(r"[0-9]{1,18}")


def frame(event: RunEvent) -> bytes:
    fields = event_json(event)
    if fields is None:
        return b""
    return b"id: %d\nevent: %b\n%b" % (event.sequence, fields["type"].encode(), data_frame(fields))


class EventStreams:
    """The ASGI application behind the events route."""

    def __init__(self, feed: EventFeed) -> None:
        self.feed = feed
        self.open: set[asyncio.Timeout] = set()
        self._closing = False
        metrics.OPEN_STREAMS.labels("sse").set_function(lambda: len(self.open))

    def close_all(self) -> None:
        """Clients resume by their cursor, on another replica or after the restart."""
        self._closing = True  # For those that still wait for their first page.
        for stream in self.open:
            _close(stream)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        token = bearer_token(request.headers.get("authorization", ""))
        run_id = request.path_params["run_id"]
        watcher, ending_only = self.feed.watcher(token, run_id), _is_ending_only(request)
        pages = self.feed.pages(watcher, run_id, _cursor(request), ending_only=ending_only)
        async with aclosing(pages):
            events, last = await anext(pages)
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            await _send_page(send, events, last)
            if not last and (self._closing or not await self._stream(pages, receive, send)):
                await send({"type": "http.response.body"})

    async def _stream(
        self, pages: AsyncGenerator[tuple[Sequence[RunEvent], bool]], receive: Receive, send: Send
    ) -> bool:
        """Whether it got to the end. A client that is refused midway learns why when it resumes."""

        async def close_on_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            _close(stream)

        with suppress(TimeoutError, BackstayError):
            async with asyncio.timeout(None) as stream:
                self.open.add(stream)
                watcher = asyncio.create_task(close_on_disconnect())
                try:
                    async for events, last in pages:
                        await _send_page(send, events, last)
                    return True
                finally:
                    watcher.cancel()
                    self.open.remove(stream)
        return False


def _close(stream: asyncio.Timeout) -> None:
    if not stream.expired():
        stream.reschedule(0)


def _cursor(request: Request) -> int:
    # A browser that reconnects sends the header, and still has its first `after` in the URL.
    cursor = request.headers.get("last-event-id") or request.query_params.get("after", "0")
    if not _CURSOR.fullmatch(cursor):
        message = "The cursor (Last-Event-ID or `after`) must be an event's sequence, or 0."
        raise BackstayError(Code.INVALID_INPUT, message)
    return int(cursor)


def _is_ending_only(request: Request) -> bool:
    if (given := request.query_params.get("endingOnly", "false")) not in ("true", "false"):
        raise BackstayError(Code.INVALID_INPUT, "`endingOnly` must be true or false.")
    return given == "true"


async def _send_page(send: Send, events: Sequence[RunEvent], last: bool) -> None:
    body = b"".join(map(frame, events)) or (b"" if last else HEARTBEAT)
    await send({"type": "http.response.body", "body": body, "more_body": not last})
