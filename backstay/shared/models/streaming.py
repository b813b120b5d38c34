"""One streamed chat completion: its request, its deadlines, and the reading of its answer."""

import asyncio
import os
import time
from collections.abc import AsyncIterator

import httpx

from backstay.internal.store.v1.log_pb2 import AttemptFacts
from backstay.shared.models import faults
from backstay.shared.models.deadlines import Deadlines
from backstay.shared.models.faults import Fault
from backstay.shared.models.reader import ReplyReader
from backstay.shared.models.replies import Reply
from backstay.shared.models.sending import (
    headers_for,
    send,
    status_fault,
    url_of,
)
from backstay.shared.network.connections import Connections
from backstay.shared.release import Deployment

# A connection can be reused only once its body has ended, which is usually just after [DONE].
_DRAIN_SECONDS = 0.05
_ERROR_BODY_SECONDS = 2


class StreamedAttempt:
    def __init__(self, deployment: Deployment, reader: ReplyReader, facts: AttemptFacts) -> None:
        self._deployment = deployment
        self._reader = reader
        self._facts = facts
        self._began = time.monotonic()
        facts.unserved = True
        self._error_body = bytearray()
        self._broken_by: Fault | None = None

    async def run(self, connections: Connections, body: bytes, sensitive: bool) -> Reply:
        url = url_of(self._deployment.endpoint, "chat/completions")
        headers = headers_for(self._deployment, os.environ)
        request = httpx.Request("POST", url, headers=headers, content=body)
        # Connecting gives up first, so that it is not taken for a provider's silence.
        request.extensions["timeout"] = {"connect": 0.8 * self._deployment.first_token_seconds}
        response = None
        try:
            async with asyncio.timeout(None) as timeout:
                deadlines = Deadlines(self._deployment, timeout)
                response = await send(connections, self._deployment, request, sensitive)
                self._facts.unserved = not response.is_success
                read = self._read_reply if response.is_success else self._read_error
                assert isinstance(response.stream, httpx.AsyncByteStream)
                await read(aiter(response.stream), deadlines)
        except TimeoutError:
            if not timeout.expired():
                raise
            self._broken_by = deadlines.fault()
            self._facts.unserved &= response is not None  # Silence may well be work.
        finally:
            deadlines.close()
            if response is not None:
                await response.aclose()

        if response is None or response.is_success:
            return self._reader.finish(self._broken_by)
        raise status_fault(self._deployment, response, bytes(self._error_body))

    async def _read_reply(self, reads: AsyncIterator[bytes], deadlines: Deadlines) -> None:
        reader = self._reader
        while not reader.done:
            if not (received := await self._receive(reads)):
                return
            size = reader.size
            reader.feed(received)
            if reader.size != size:
                deadlines.note_content()
                if not size:
                    self._facts.first_token_seconds = time.monotonic() - self._began
        deadlines.cut_off_after(_DRAIN_SECONDS)
        while await self._receive(reads):
            pass

    async def _read_error(self, reads: AsyncIterator[bytes], deadlines: Deadlines) -> None:
        deadlines.cut_off_after(_ERROR_BODY_SECONDS)
        while len(self._error_body) < faults.MAX_ERROR_BYTES:
            if not (received := await self._receive(reads)):
                return
            self._error_body += received

    async def _receive(self, reads: AsyncIterator[bytes]) -> bytes:
        """Empty at the end of the body, proper or not."""
        try:
            return await reads.__anext__()
        except StopAsyncIteration:
            pass
        except Exception:  # The transport turns only some of aiohttp's errors into httpx's.
            self._broken_by = faults.interrupted()
        return b""
