"""The two routes whose bodies are an artifact's bytes."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, aclosing, suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from backstay.agent.v1.artifacts_pb2 import (
    Artifact,
    DownloadArtifactRequest,
    DownloadArtifactResponse,
    UploadArtifactRequest,
)
from backstay.agent.v1.artifacts_pb2_grpc import ArtifactServiceStub
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import Opening
from backstay.shared.limits import MAX_TRANSFER_SECONDS
from backstay.shared.rpc.channel import Metadata, Peer, bearer, converted_errors, resending
from backstay.shared.rpc.handlers import bearer_token
from backstay.shared.store.artifacts import PART_BYTES, ArtifactReader
from backstay.uploads import send_stream
from gateway.responses import json_response
from gateway.services import AnyOf
from gateway.shapes import to_json
from gateway.translation import query

Parts = AsyncGenerator[DownloadArtifactResponse]

_INERT = {
    "cache-control": "no-store",
    "content-security-policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}
# A page could load these as its own, which neither `attachment` nor the sandbox prevents.
_ACTIVE_TYPE = re.compile("script|css|wasm", re.IGNORECASE)


class _UploadQuery(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    file_name: str | None = None
    attachment: bool = False


class Transfers:
    def __init__(self, services: AnyOf, store: Peer) -> None:
        self._services = services
        self._reader = ArtifactReader(store)

    async def upload(self, request: Request) -> Response:
        credential = _credential(request)
        declared = request.headers.get("content-length")
        first = UploadArtifactRequest(
            media_type=request.headers.get("content-type"),
            size_bytes=None if declared is None else int(declared),
            **msgspec.structs.asdict(query(request, _UploadQuery)),
        )
        upload = (await self._stub()).UploadArtifact
        start = partial(upload, metadata=credential, timeout=MAX_TRANSFER_SECONDS)
        with converted_errors():
            answer = await send_stream(start, _requests(first, request))
        return json_response(to_json(answer.artifact), 201)

    async def download(self, request: Request) -> Response:
        artifact_id = request.path_params["artifact_id"]
        if link := request.query_params.get("link"):
            # Every public RPC takes a token, so the store judges a link, as it does a stream.
            parts = self._reader.download(Opening(artifact_id=artifact_id, link=link))
        else:
            parts = self._with_token(artifact_id, _credential(request))
        return _Download(await anext(parts), parts)

    async def _with_token(self, artifact_id: str, credential: Metadata) -> Parts:
        request = DownloadArtifactRequest(artifact_id=artifact_id)
        calls = ExitStack()

        async def begin(_: float) -> tuple[Any, Any]:
            download = (await self._stub()).DownloadArtifact
            call = download(request, metadata=credential, timeout=MAX_TRANSFER_SECONDS)
            calls.callback(call.cancel)
            return call, await call.read()

        with calls, converted_errors():
            # Even a healthy replica drops a call that begins as it retires an old connection.
            call, response = await resending(begin)
            while response:
                yield response
                response = await call.read()

    async def _stub(self) -> Any:
        """`wait_for_ready` would wait for as long as the whole transfer may take."""
        return ArtifactServiceStub((await self._services.peer()).channel)


def _credential(request: Request) -> Metadata:
    return bearer(bearer_token(request.headers.get("authorization", "")))


async def _requests(
    first: UploadArtifactRequest, request: Request
) -> AsyncIterator[UploadArtifactRequest]:
    yield first
    try:
        async for chunk in request.stream():
            for start in range(0, len(chunk), PART_BYTES):
                yield UploadArtifactRequest(data=chunk[start : start + PART_BYTES])
    except ClientDisconnect:
        raise BackstayError(Code.INVALID_INPUT, "The body was cut short.") from None
    yield UploadArtifactRequest(last=True)


def _headers(artifact: Artifact) -> dict[str, str]:
    name = artifact.file_name or artifact.artifact_id
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", name)
    is_active = _ACTIVE_TYPE.search(artifact.media_type)
    return _INERT | {
        "content-type": "application/octet-stream" if is_active else artifact.media_type,
        "content-length": str(artifact.size_bytes),
        "content-disposition": (
            f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
        ),
    }


class _Download(Response):
    """One that fails midway closes its connection short of Content-Length, which clients notice."""

    def __init__(self, first: DownloadArtifactResponse, rest: Parts) -> None:
        super().__init__(first.data, headers=_headers(first.artifact))
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_part(data: bytes | memoryview) -> None:
            await send({"type": "http.response.body", "body": data, "more_body": True})

        async def wait_for_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        gone = asyncio.create_task(wait_for_disconnect())
        try:
            with suppress(BackstayError, TimeoutError):
                async with aclosing(self._rest), asyncio.timeout(MAX_TRANSFER_SECONDS):
                    start = {"status": 200, "headers": self.raw_headers}
                    await send({"type": "http.response.start", **start})
                    await send_part(self.body)
                    while scope["method"] != "HEAD" and (part := await anext(self._rest, None)):
                        if gone.done():
                            return
                        await send_part(part.data)
                    await send({"type": "http.response.body"})
        finally:
            gone.cancel()
