"""The public API, under one request's own credential."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

import msgspec
from google.protobuf.message_factory import GetMessageClass

from backstay.agent.v1 import (
    artifacts_pb2,
    client_sessions_pb2,
    operations_pb2,
    runs_pb2,
    sessions_pb2,
    work_items_pb2,
)
from backstay.agent.v1.artifacts_pb2 import UploadArtifactRequest
from backstay.agent.v1.artifacts_pb2_grpc import ArtifactServiceStub
from backstay.agent.v1.events_pb2 import RunEvent
from backstay.agent.v1.operations_pb2 import Operation
from backstay.agent.v1.runs_pb2 import Run
from backstay.errors import BackstayError, Code
from backstay.shared.ids import not_found
from backstay.shared.limits import MAX_REQUEST_BYTES
from backstay.shared.rpc.channel import Metadata, bearer, converted_errors
from backstay.shared.rpc.handlers import bearer_token
from backstay.shared.rpc.relay import Relay
from backstay.shared.store.artifacts import PART_BYTES
from backstay.uploads import send_stream
from gateway.routes.route import rpcs_of
from gateway.sse import EventStreams
from gateway.translation import call

_STUBS = artifacts_pb2, client_sessions_pb2, operations_pb2, runs_pb2, sessions_pb2, work_items_pb2
_RPCS = {name: rpc for stubs in _STUBS for name, rpc in rpcs_of(stubs).items()}
# An input and a history, with room to spare. Too large a call would end a stream that others share.
_MOST_CALL_BYTES = 3 * MAX_REQUEST_BYTES
_UPLOAD_SECONDS = 120


class Caller:
    def __init__(self, agents: Relay, streams: EventStreams, authorization: str) -> None:
        self._agents = agents
        self.streams = streams
        self._authorization = authorization

    @property
    def _credential(self) -> Metadata:
        return bearer(bearer_token(self._authorization))

    def holding(self, token: str) -> "Caller":
        """The same caller, with a token that the API has just given them."""
        return Caller(self._agents, self.streams, f"Bearer {token}")

    async def call(self, name: str, /, **fields: Any) -> Any:
        """Only for calls that are safe to repeat."""
        request = GetMessageClass(_RPCS[name].input_type)(**fields)
        if request.ByteSize() > _MOST_CALL_BYTES:
            message = f"Without its images, the request is over {MAX_REQUEST_BYTES:,} bytes."
            raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
        return await call(self._agents, _RPCS[name], request, self._credential)

    async def confirm(self) -> None:
        """Refuses a token that is no actor's."""
        await self.call("ListOperations", limit=1)

    async def attach(self, file_name: str, media_type: str, data: bytes) -> str:
        async def requests() -> AsyncIterator[UploadArtifactRequest]:
            yield UploadArtifactRequest(
                file_name=file_name,
                media_type=media_type[:256],
                size_bytes=len(data),
                attachment=True,
            )
            for start in range(0, len(data), PART_BYTES):
                yield UploadArtifactRequest(data=data[start : start + PART_BYTES])
            yield UploadArtifactRequest(last=True)

        upload = ArtifactServiceStub(self._agents.peer.channel).UploadArtifact
        begin = partial(upload, metadata=self._credential, timeout=_UPLOAD_SECONDS)
        with converted_errors():
            return str((await send_stream(begin, requests())).artifact.artifact_id)

    async def page(self, run_id: str, after: int, *, wait: bool) -> tuple[Sequence[RunEvent], bool]:
        """Some events, and whether they end the run."""
        feed = self.streams.feed
        credential = feed.watcher(bearer_token(self._authorization), run_id)
        async with aclosing(feed.pages(credential, run_id, after, wait=wait)) as pages:
            return await anext(pages)

    async def operation(self, key: str) -> Operation:
        found: Operation = (await self.call("GetOperation", operation_key=key)).operation
        return found

    async def operations(self) -> list[Operation]:
        found, cursor = list[Operation](), None
        while cursor != "":
            page = await self.call("ListOperations", limit=100, cursor=cursor)
            found += page.operations
            cursor = page.next_cursor
        return found

    async def start(self, operation: Operation, given: bytes, key: str, **fields: Any) -> Run:
        created: runs_pb2.CreateRunResponse = await self.call(
            "CreateRun",
            operation_key=operation.operation_key,
            input_json=given,
            idempotency_key=key,
            **fields,
        )
        return created.run

    async def run(self, run_id: str, operation: Operation) -> Run:
        found: Run = (await self.call("GetRun", run_id=run_id)).run
        if found.operation_key != operation.operation_key:
            raise not_found("run")
        return found

    async def abandon(self, run_id: str, reason: str) -> None:
        """Nobody is left to be told if this fails."""
        with suppress(BackstayError):
            await self.call("CancelRun", run_id=run_id, reason=reason)


def key_of(*parts: str) -> str:
    """A key that fits the API, from a protocol's own ids, which may be any text."""
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
