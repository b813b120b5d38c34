"""One upload, from a caller's stream to the store, with about a part of it in memory."""

import asyncio
import hashlib
import re
import unicodedata
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from backstay.agent.v1.artifacts_pb2 import Artifact, UploadArtifactRequest
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import artifacts_pb2 as stored
from backstay.internal.store.v1.artifacts_pb2_grpc import ArtifactStoreServiceStub
from backstay.shared.directory import Directory
from backstay.shared.failures import invalid
from backstay.shared.guard import Actor
from backstay.shared.ids import new_id
from backstay.shared.limits import MAX_TRANSFER_SECONDS
from backstay.shared.rpc.channel import Peer
from backstay.shared.store.artifacts import PART_BYTES, PART_SECONDS
from backstay.shared.tasks import spawn

# For each part. Well within the ten minutes after which the store takes an upload for abandoned.
_ARRIVAL_SECONDS = 120
_LONGEST_LABEL = 255
_MEDIA_TYPE = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+( *;[ -~]*)?", re.ASCII)
# These reverse text, so that one extension passes for another.
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


class Upload:
    def __init__(self, store: Peer, directory: Directory, caller: Actor, max_bytes: int) -> None:
        self._call = partial(store.call, timeout=PART_SECONDS, repeatable=True)
        self._stub = ArtifactStoreServiceStub(store.channel)
        self._directory = directory
        self._caller = caller
        self._max_bytes = max_bytes
        self._id = new_id()
        self._digest = hashlib.sha256()
        self._size = 0
        self._parts = 0
        self._unsent = bytearray()
        self._part_due = asyncio.get_running_loop().time() + _ARRIVAL_SECONDS
        self._all_due = asyncio.get_running_loop().time() + MAX_TRANSFER_SECONDS

    async def receive(self, requests: AsyncIterator[UploadArtifactRequest]) -> Artifact:
        first = await self._next(requests)
        artifact = self._described(first)
        self._require_room(first.size_bytes)
        beginning = stored.BeginUploadRequest(
            artifact_id=self._id,
            tenant=artifact.tenant,
            actor_id=artifact.actor_id,
            attachment=first.attachment,
        )
        await self._call(self._stub.BeginUpload, beginning, timeout=5)
        try:
            await self._take(request := first)
            while not request.last:
                await self._take(request := await self._next(requests))
            if first.HasField("size_bytes") and first.size_bytes != self._size:
                raise invalid(f"{self._size:,} bytes came, of {first.size_bytes:,} declared.")
            artifact.size_bytes, artifact.sha256 = self._size, self._digest.hexdigest()
            artifact.created_at.GetCurrentTime()
            await self._directory.confirm(self._caller)
            await self._call(self._stub.FinishUpload, stored.FinishUploadRequest(artifact=artifact))
        except BaseException:
            spawn(self._discard())
            raise
        return artifact

    def _described(self, first: UploadArtifactRequest) -> Artifact:
        media_type = first.media_type.strip() or "application/octet-stream"
        if len(media_type) > _LONGEST_LABEL or not _MEDIA_TYPE.fullmatch(media_type):
            raise invalid("The media type (Content-Type) must look like image/png.")
        if len(first.file_name) > _LONGEST_LABEL or any(map(_unfit_for_a_name, first.file_name)):
            rule = f"at most {_LONGEST_LABEL} characters, with no control character or slash"
            raise invalid(f"The file name must be {rule}.")
        return Artifact(
            artifact_id=self._id,
            media_type=media_type,
            file_name=first.file_name or None,
            actor_id=self._caller.id,
            tenant=self._caller.tenant,
        )

    async def _next(self, requests: AsyncIterator[UploadArtifactRequest]) -> UploadArtifactRequest:
        try:
            async with asyncio.timeout_at(min(self._part_due, self._all_due)):
                return await anext(requests)
        except StopAsyncIteration:
            raise invalid("The upload ended before a request with `last`.") from None
        except TimeoutError:
            raise invalid(
                f"The upload is too slow: each MiB may take {_ARRIVAL_SECONDS} seconds, "
                f"and all of it {MAX_TRANSFER_SECONDS:,}."
            ) from None

    async def _take(self, request: UploadArtifactRequest) -> None:
        data = request.data
        self._size += len(data)
        self._require_room(self._size)
        self._digest.update(data)
        self._unsent += data
        while len(self._unsent) >= (1 if request.last else PART_BYTES):
            part = stored.WritePartRequest(
                artifact_id=self._id, index=self._parts, data=bytes(self._unsent[:PART_BYTES])
            )
            del self._unsent[:PART_BYTES]
            await self._call(self._stub.WritePart, part)
            self._parts += 1
            self._part_due = asyncio.get_running_loop().time() + _ARRIVAL_SECONDS

    def _require_room(self, size: int) -> None:
        if size > self._max_bytes:
            message = f"An artifact may have at most {self._max_bytes:,} bytes."
            raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)

    async def _discard(self) -> None:
        with suppress(BackstayError):  # The store then finds it abandoned.
            discarding = stored.DiscardUploadRequest(artifact_id=self._id)
            await self._call(self._stub.DiscardUpload, discarding)


def _unfit_for_a_name(character: str) -> bool:
    return (
        character in "/\\"
        or unicodedata.category(character) == "Cc"
        or unicodedata.bidirectional(character) in _BIDI_CONTROLS
    )
