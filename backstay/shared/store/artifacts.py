"""Reading an artifact from the store, which judges the reader again at every part."""

from collections.abc import AsyncGenerator

from backstay.agent.v1.artifacts_pb2 import Artifact, DownloadArtifactResponse
from backstay.internal.store.v1.artifacts_pb2 import OpenArtifactRequest, Opening, ReadPartRequest
from backstay.internal.store.v1.artifacts_pb2_grpc import ArtifactStoreServiceStub
from backstay.shared.limits import MIB
from backstay.shared.rpc.channel import Peer

CONTENT_PATH = "/api/artifacts/{artifact_id}/content"
PART_BYTES = MIB
PART_SECONDS = 30  # Longer than the store waits for a bucket.


class ArtifactReader:
    def __init__(self, store: Peer) -> None:
        self._store = store
        self._stub = ArtifactStoreServiceStub(store.channel)

    async def open(self, opening: Opening, *, for_content: bool = False) -> Artifact:
        request = OpenArtifactRequest(opening=opening, for_content=for_content)
        found = await self._store.call(self._stub.OpenArtifact, request, timeout=5, repeatable=True)
        return found.artifact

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
