"""Artifacts in the store, which judges a reader again at every part."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import partial
from itertools import chain
from typing import BinaryIO

from backstay.agent.v1.artifacts_pb2 import Artifact, DownloadArtifactResponse
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import (
    BeginUploadRequest,
    FinishUploadRequest,
    OpenArtifactRequest,
    Opening,
    ReadPartRequest,
    WritePartRequest,
)
from backstay.internal.store.v1.artifacts_pb2_grpc import ArtifactStoreServiceStub
from backstay.internal.store.v1.log_pb2 import SourceRef, SourceUse
from backstay.shared.limits import MIB
from backstay.shared.rpc.channel import Peer
from backstay.shared.sources import SESSION, refs_of

CONTENT_PATH = "/api/artifacts/{artifact_id}/content"
PART_BYTES = MIB
PART_SECONDS = 30  # Longer than the store waits for a bucket.


class ArtifactReader:
    def __init__(self, store: Peer) -> None:
        self._store = store
        self._stub = ArtifactStoreServiceStub(store.channel)

    async def open(
        self, opening: Opening, *, for_content: bool = False, for_session_id: str = ""
    ) -> Artifact:
        request = OpenArtifactRequest(
            opening=opening, for_content=for_content, for_session_id=for_session_id
        )
        found = await self._store.call(self._stub.OpenArtifact, request, timeout=5, repeatable=True)
        return found.artifact

    async def read(self, opening: Opening, most_bytes: int) -> bytes:
        """For one that is small enough to hold in memory."""
        parts = []
        async with aclosing(self.download(opening)) as responses:
            async for response in responses:
                if response.artifact.size_bytes > most_bytes:
                    message = f"The artifact is over the {most_bytes:,} bytes that fit here."
                    raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
                parts.append(response.data)
        return b"".join(parts)

    async def download(self, opening: Opening) -> AsyncGenerator[DownloadArtifactResponse]:
        """The first response waits for the first part, so most failures come before it."""
        artifact = await self.open(opening, for_content=True)
        request, received = ReadPartRequest(opening=opening), 0
        if not artifact.size_bytes:
            yield DownloadArtifactResponse(artifact=artifact)
        while received < artifact.size_bytes:
            part = await self._store.call(
                self._stub.ReadPart, request, timeout=PART_SECONDS, repeatable=True
            )
            yield DownloadArtifactResponse(artifact=None if received else artifact, data=part.data)
            received += len(part.data)
            request.index += 1


async def write_once(
    store: Peer, described: Artifact, content: BinaryIO, session_id: str, uses: Sequence[SourceUse]
) -> Artifact:
    """For what a run makes: if there is an artifact with this id already, that one is given.

    It goes with the session, and with any source that was used. Its size, digest and time are
    filled in here.
    """
    artifact_id, actor_id = described.artifact_id, described.actor_id
    try:
        return await ArtifactReader(store).open(Opening(artifact_id=artifact_id, actor_id=actor_id))
    except BackstayError as error:
        if error.code != Code.NOT_FOUND:
            raise
    stub = ArtifactStoreServiceStub(store.channel)
    call = partial(store.call, timeout=PART_SECONDS, repeatable=True)
    beginning = BeginUploadRequest(
        artifact_id=artifact_id,
        tenant=described.tenant,
        actor_id=actor_id,
        derived_from=[SourceRef(kind=SESSION, id=session_id), *chain(*map(refs_of, uses))],
        expires_at=min((use.expires_at for use in uses if use.expires_at), default=0),
    )
    await call(stub.BeginUpload, beginning)
    content.seek(0)
    digest, index = hashlib.sha256(), 0
    while data := await asyncio.to_thread(content.read, PART_BYTES):
        digest.update(data)
        await call(
            stub.WritePart, WritePartRequest(artifact_id=artifact_id, index=index, data=data)
        )
        index += 1
    finishing = FinishUploadRequest(artifact=described)
    finishing.artifact.size_bytes, finishing.artifact.sha256 = content.tell(), digest.hexdigest()
    finishing.artifact.created_at.GetCurrentTime()
    await call(stub.FinishUpload, finishing)
    return finishing.artifact
