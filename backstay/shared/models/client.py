"""Each kind of request to a deployment, sent once. Retries and fallback belong to the caller."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Self

import httpx

from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import AttemptFacts
from backstay.shared.limits import MIB
from backstay.shared.models import faults
from backstay.shared.models.faults import Fault
from backstay.shared.models.ollama import OllamaWindows
from backstay.shared.models.reader import ReplyReader
from backstay.shared.models.replies import Reply
from backstay.shared.models.sending import (
    MOST_BODY_BYTES,
    body_of,
    headers_for,
    send,
    status_fault,
    url_of,
)
from backstay.shared.models.streaming import StreamedAttempt
from backstay.shared.models.templates import Templates
from backstay.shared.network.connections import Connections
from backstay.shared.release import Deployment


class ModelClient:
    """One for each process. It uses the transport with no `httpx.AsyncClient` above it, which is
    cheaper, and leaves out redirects, cookies and the environment's proxies.
    """

    def __init__(self, connections: Connections | None = None) -> None:
        self._connections = connections or Connections()
        self._ollama = OllamaWindows(self._connections)
        self._templates = Templates()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.aclose()

    async def stream(
        self,
        deployment: Deployment,
        body: bytes,
        on_text: Callable[[str], None],
        facts: AttemptFacts | None = None,
        *,
        sensitive: bool = False,
    ) -> Reply:
        """Send `body` once. Raises AttemptFailed, or whatever `on_text` raises.

        `on_text` gets the visible text of each read. Cancelling closes the connection.
        `facts` is filled in on the way, however the attempt ends.
        """
        reader = ReplyReader(on_text, opens_think=self._templates.opens_think(deployment))
        attempt = StreamedAttempt(deployment, reader, facts or AttemptFacts())
        try:
            checked = await self._ollama.check_request(deployment, body, sensitive)
            reply = await attempt.run(self._connections, body, sensitive)
            self._templates.check_answer(deployment, reply, reader.began)
            if reader.from_ollama:
                await self._ollama.check_answer(deployment, reply.usage, sensitive)
                if not checked:  # The window may be news.
                    await self._ollama.check_request(deployment, body, sensitive)
            else:
                self._ollama.forget(deployment)
        except Fault as fault:
            # The cause is left out, since it may quote the endpoint or the body.
            raise fault.of_attempt(deployment, reader.usage.to_message()) from None
        return reply

    async def list_models(
        self, deployment: Deployment, environ: Mapping[str, str]
    ) -> tuple[int, bytes]:
        """The status and the body of `GET /models`. Raises Fault. The caller sets a deadline."""
        path = "health" if "paddleocr" in deployment.capabilities else "models"  # It lists none.
        request = httpx.Request(
            "GET", url_of(deployment.endpoint, path), headers=headers_for(deployment, environ)
        )
        return await self._exchange(deployment, request)

    async def embed(self, deployment: Deployment, body: bytes) -> tuple[int, bytes]:
        """As `list_models`, for `POST /embeddings`."""
        url = url_of(deployment.endpoint, "embeddings")
        headers = headers_for(deployment, os.environ)
        request = httpx.Request("POST", url, headers=headers, content=body)
        return await self._exchange(deployment, request)

    async def post(
        self,
        deployment: Deployment,
        path: str,
        content_type: str,
        body: bytes,
        facts: AttemptFacts,
        *,
        sensitive: bool,
    ) -> bytes:
        """The whole body of a successful response. Raises Fault."""
        facts.unserved = True
        headers = httpx.Headers(headers_for(deployment, os.environ))
        headers.update({"content-type": content_type, "accept": "*/*"})
        url, seconds = url_of(deployment.endpoint, path), deployment.first_token_seconds
        request = httpx.Request("POST", url, headers=headers, content=body)
        request.extensions["timeout"] = {"connect": 0.8 * seconds}
        try:
            async with asyncio.timeout(seconds):
                response = await send(self._connections, deployment, request, sensitive)
                facts.unserved = not response.is_success
                content = await body_of(response)
        except TimeoutError:
            facts.unserved = False  # Silence may well be work.
            raise faults.silent(seconds) from None
        if not response.is_success:
            raise status_fault(deployment, response, content)
        if len(content) > MOST_BODY_BYTES:
            raise Fault(Code.OUTPUT_TRUNCATED, f"sent over {MOST_BODY_BYTES // MIB} MiB.")
        return content

    async def pass_on(
        self,
        deployment: Deployment,
        path: str,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        key_header: bytes | None,
        body: bytes,
    ) -> AsyncGenerator[tuple[bytes, str]]:
        """A request of another API: each read of its answer, with the content type. Raises Fault.

        The key goes in `key_header`, if that is given. The caller sets a deadline.
        """
        sent = httpx.Headers(headers_for(deployment, os.environ))
        sent.update(headers)
        if key_header and (bearer := sent.pop("authorization", None)):
            sent[key_header.decode()] = bearer.removeprefix("Bearer ")
        url = url_of(deployment.endpoint, path)
        url = url.copy_merge_params(query) if query else url
        request = httpx.Request("POST", url, headers=sent, content=body)
        response = await send(self._connections, deployment, request)
        try:
            async for received in response.aiter_raw():
                if not response.is_success:
                    break
                yield received, response.headers.get("content-type", "")
            else:
                received = b""
        except Exception:  # As in `StreamedAttempt._receive`.
            raise faults.interrupted() from None
        finally:
            await response.aclose()
        if not response.is_success:
            raise status_fault(deployment, response, received)

    async def _exchange(self, deployment: Deployment, request: httpx.Request) -> tuple[int, bytes]:
        response = await send(self._connections, deployment, request)
        return response.status_code, await body_of(response)
