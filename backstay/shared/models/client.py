"""One attempt at a reply, over HTTP. Retries and fallback belong to the caller."""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from functools import lru_cache
from typing import Self

import httpx

from backstay.errors import Code
from backstay.internal.store.v1.log_pb2 import AttemptFacts
from backstay.shared.limits import MIB
from backstay.shared.models import faults
from backstay.shared.models.deadlines import Deadlines
from backstay.shared.models.faults import Fault
from backstay.shared.models.reader import ReplyReader
from backstay.shared.models.replies import AttemptFailed, Reply
from backstay.shared.network.connections import Connections
from backstay.shared.network.policy import Refused
from backstay.shared.release import Deployment
from backstay.shared.routing import policy_of

# A connection can be reused only once its body has ended, which is usually just after [DONE].
_DRAIN_SECONDS = 0.05
_ERROR_BODY_SECONDS = 2
_MOST_BODY_BYTES = 8 * MIB

_HEADERS = [
    (b"content-type", b"application/json"),
    (b"accept", b"text/event-stream, application/json"),
    (b"accept-encoding", b"identity"),
    (b"user-agent", b"backstay"),
]


class ModelClient:
    """One for each process. It uses the transport with no `httpx.AsyncClient` above it, which is
    cheaper, and leaves out redirects, cookies and the environment's proxies.
    """

    def __init__(self, connections: Connections | None = None) -> None:
        self._connections = connections or Connections()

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
        reader = ReplyReader(on_text)
        try:
            return await _Attempt(deployment, reader, facts or AttemptFacts()).run(
                self._connections, body, sensitive
            )
        except Fault as fault:
            # The cause is left out, since it may quote the endpoint or the body.
            raise AttemptFailed(
                fault.code,
                f"Deployment {deployment.name!r} {fault.predicate}",
                usage=reader.usage.to_message(),
                retry_after=fault.retry_after,
            ) from None

    async def list_models(
        self, deployment: Deployment, environ: Mapping[str, str]
    ) -> tuple[int, bytes]:
        """The status and the body of `GET /models`. Raises Fault. The caller sets a deadline."""
        path = "health" if "paddleocr" in deployment.capabilities else "models"  # It lists none.
        request = httpx.Request(
            "GET", _url(deployment.endpoint, path), headers=_headers(deployment, environ)
        )
        return await self._exchange(deployment, request)

    async def embed(self, deployment: Deployment, body: bytes) -> tuple[int, bytes]:
        """As `list_models`, for `POST /embeddings`."""
        url, headers = _url(deployment.endpoint, "embeddings"), _headers(deployment, os.environ)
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
        headers = httpx.Headers(_headers(deployment, os.environ))
        headers.update({"content-type": content_type, "accept": "*/*"})
        url, seconds = _url(deployment.endpoint, path), deployment.first_token_seconds
        request = httpx.Request("POST", url, headers=headers, content=body)
        request.extensions["timeout"] = {"connect": 0.8 * seconds}
        try:
            async with asyncio.timeout(seconds):
                response = await _send(self._connections, deployment, request, sensitive)
                facts.unserved = not response.is_success
                content = await _body_of(response)
        except TimeoutError:
            facts.unserved = False  # Silence may well be work.
            predicate = f"did not answer within `first_token_seconds` ({seconds:g})."
            raise Fault(Code.PROVIDER_UNAVAILABLE, predicate) from None
        if not response.is_success:
            retry_after = response.headers.get("retry-after", "")
            raise faults.from_status(deployment, response.status_code, retry_after, content)
        if len(content) > _MOST_BODY_BYTES:
            raise Fault(Code.OUTPUT_TRUNCATED, f"sent over {_MOST_BODY_BYTES // MIB} MiB.")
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
        sent = httpx.Headers(_headers(deployment, os.environ))
        sent.update(headers)
        if key_header and (bearer := sent.pop("authorization", None)):
            sent[key_header.decode()] = bearer.removeprefix("Bearer ")
        url = _url(deployment.endpoint, path)
        url = url.copy_merge_params(query) if query else url
        request = httpx.Request("POST", url, headers=sent, content=body)
        response = await _send(self._connections, deployment, request)
        try:
            async for received in response.aiter_raw():
                if not response.is_success:
                    break
                yield received, response.headers.get("content-type", "")
            else:
                received = b""
        except Exception:  # As in `_Attempt._receive`.
            raise faults.interrupted() from None
        finally:
            await response.aclose()
        if not response.is_success:
            retry_after = response.headers.get("retry-after", "")
            raise faults.from_status(deployment, response.status_code, retry_after, received)

    async def _exchange(self, deployment: Deployment, request: httpx.Request) -> tuple[int, bytes]:
        response = await _send(self._connections, deployment, request)
        return response.status_code, await _body_of(response)


async def _body_of(response: httpx.Response) -> bytes:
    body = bytearray()
    try:
        async for received in response.aiter_raw():
            body += received
            if len(body) > _MOST_BODY_BYTES:
                break
    except Exception:  # As in `_Attempt._receive`.
        raise faults.interrupted() from None
    finally:
        await response.aclose()
    return bytes(body)


class _Attempt:
    def __init__(self, deployment: Deployment, reader: ReplyReader, facts: AttemptFacts) -> None:
        self._deployment = deployment
        self._reader = reader
        self._facts = facts
        self._began = time.monotonic()
        facts.unserved = True
        self._error_body = bytearray()
        self._broken_by: Fault | None = None

    async def run(self, connections: Connections, body: bytes, sensitive: bool) -> Reply:
        url = _url(self._deployment.endpoint, "chat/completions")
        headers = _headers(self._deployment, os.environ)
        request = httpx.Request("POST", url, headers=headers, content=body)
        # Connecting gives up first, so that it is not taken for a provider's silence.
        request.extensions["timeout"] = {"connect": 0.8 * self._deployment.first_token_seconds}
        response = None
        try:
            async with asyncio.timeout(None) as timeout:
                deadlines = Deadlines(self._deployment, timeout)
                response = await _send(connections, self._deployment, request, sensitive)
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
        retry_after = response.headers.get("retry-after", "")
        raise faults.from_status(
            self._deployment, response.status_code, retry_after, bytes(self._error_body)
        )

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


async def _send(
    connections: Connections,
    deployment: Deployment,
    request: httpx.Request,
    sensitive: bool = False,
) -> httpx.Response:
    policy = policy_of(deployment, sensitive=sensitive)
    try:
        return await connections.send(request, [policy], deployment.ca_certificates)
    except Refused as refusal:
        raise Fault(Code.EGRESS_REFUSED, f"was sent nothing: its host {refusal.why}.") from None
    except Exception as error:  # As in `_receive`.
        cause = error.__cause__ or error
        mend = (
            "Check its certificate, and that its endpoint speaks HTTPS."
            if isinstance(cause, ssl.SSLError)
            else "Check its endpoint, and that the server is running."
        )
        raise Fault(
            Code.PROVIDER_UNAVAILABLE, f"could not be reached ({type(cause).__name__}). {mend}"
        ) from None


def _headers(deployment: Deployment, environ: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    headers = _HEADERS
    variable = deployment.api_key_variable
    # A key from a file often ends in a line break.
    key = environ.get(variable, "").strip() if variable else ""
    if key or (variable and deployment.api_key_required):
        if not (key and key.isascii() and key.isprintable()):
            problem = "holds characters that no key has" if key else "is unset or empty"
            raise Fault(
                Code.MODEL_ROUTE_UNAVAILABLE, f"takes its key from {variable}, which {problem}."
            )
        headers = [*headers, (b"authorization", b"Bearer " + key.encode())]
    return headers


@lru_cache(maxsize=256)
def _url(endpoint: str, path: str) -> httpx.URL:
    base, mark, query = endpoint.partition("?")
    try:
        url = httpx.URL(f"{base}/{path}{mark}{query}")
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise Fault(Code.MODEL_ROUTE_UNAVAILABLE, "has no endpoint that is an HTTP or HTTPS address.")
