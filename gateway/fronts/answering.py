"""A response that takes as long as a run, and notices when its client leaves."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from backstay.shared.http_answers import HEARTBEAT, STREAM_HEADERS
from gateway.sse import EventStreams

# Either one whole response, or the frames of an event stream, of which an empty one is a heartbeat.
Parts = AsyncGenerator[Response | bytes]


class Answering(Response):
    """Its status is sent with the first part, so a failure before that can still have its own.

    A stream that its client can resume joins `resumable`, which a stopping gateway closes at once.
    """

    def __init__(
        self,
        parts: Parts,
        on_leave: Callable[[], Awaitable[None]] | None = None,
        resumable: EventStreams | None = None,
    ) -> None:
        super().__init__(headers=STREAM_HEADERS)
        del self.headers["content-length"]
        self._parts = parts
        self._on_leave = on_leave
        self._open = resumable.open if resumable else set()
        self._begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            if not connected.expired():
                connected.reschedule(0)

        whole = None
        try:
            async with aclosing(self._parts), asyncio.timeout(None) as connected:
                watcher = asyncio.create_task(watch())
                try:
                    whole = await self._stream(send, connected)
                finally:
                    watcher.cancel()
                    self._open.discard(connected)
        except TimeoutError:
            if self._on_leave:
                await self._on_leave()
        if whole:
            await whole(scope, receive, send)
        elif self._begun:
            await send({"type": "http.response.body"})

    async def _stream(self, send: Send, connected: asyncio.Timeout) -> Response | None:
        async for part in self._parts:
            if isinstance(part, Response):
                return part
            if not self._begun:
                self._begun = True
                self._open.add(connected)
                start = {"type": "http.response.start", "status": 200, "headers": self.raw_headers}
                await send(start)
            await send({"type": "http.response.body", "body": part or HEARTBEAT, "more_body": True})
        return None
