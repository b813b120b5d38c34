"""ArtifactService. The store judges access to an artifact, and this the caller's credential."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing

from backstay.agent.v1 import artifacts_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import artifacts_pb2 as stored
from backstay.internal.store.v1.artifacts_pb2_grpc import ArtifactStoreServiceStub
from backstay.shared.directory import Directory
from backstay.shared.guard import Actor
from backstay.shared.ids import checked_id
from backstay.shared.limits import MAX_LINK_SECONDS
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_api.uploads import Upload
from backstay.shared.store.artifacts import CONTENT_PATH, ArtifactReader

_LINK_SECONDS = 60


class ArtifactServicer:
    def __init__(self, store: Peer, directory: Directory, max_bytes: int) -> None:
        self._store = store
        self._stub = ArtifactStoreServiceStub(store.channel)
        self._reader = ArtifactReader(store)
        self._directory = directory
        self._max_bytes = max_bytes

    async def upload_artifact(
        self, requests: AsyncIterator[messages.UploadArtifactRequest], caller: Actor
    ) -> messages.UploadArtifactResponse:
        upload = Upload(self._store, self._directory, caller, self._max_bytes)
        return messages.UploadArtifactResponse(artifact=await upload.receive(requests))

    async def get_artifact(
        self, request: messages.GetArtifactRequest, caller: Actor
    ) -> messages.GetArtifactResponse:
        opening = await self._opening(request.artifact_id, caller)
        return messages.GetArtifactResponse(artifact=await self._reader.open(opening))

    async def list_artifacts(
        self, request: messages.ListArtifactsRequest, caller: Actor
    ) -> messages.ListArtifactsResponse:
        wanted = stored.FindArtifactsRequest(
            actor_id=caller.id,
            before_id=checked_cursor(request),
            limit=checked_limit(request, default=50),
        )
        found = await self._store.call(self._stub.FindArtifacts, wanted, timeout=5, repeatable=True)
        return messages.ListArtifactsResponse(
            artifacts=found.artifacts,
            next_cursor=None if found.last else found.artifacts[-1].artifact_id,
        )

    async def download_artifact(
        self, request: messages.DownloadArtifactRequest, caller: Actor
    ) -> AsyncIterator[messages.DownloadArtifactResponse]:
        opening = await self._opening(request.artifact_id, caller)
        async with aclosing(self._reader.download(opening)) as responses:
            async for response in responses:
                await self._directory.judge(lambda guard: guard.confirm(caller))
                yield response

    async def create_artifact_link(
        self, request: messages.CreateArtifactLinkRequest, caller: Actor
    ) -> messages.CreateArtifactLinkResponse:
        given = request.HasField("expires_in_seconds")
        seconds = request.expires_in_seconds if given else _LINK_SECONDS
        if not 1 <= seconds <= MAX_LINK_SECONDS:
            message = f"expiresInSeconds must be from 1 to {MAX_LINK_SECONDS}."
            raise BackstayError(Code.INVALID_INPUT, message)
        artifact_id = (await self._opening(request.artifact_id, caller)).artifact_id
        credential, expires_at = caller.credential, time.time() + seconds
        link = stored.Link(token_hash=credential.token_hash, subject=credential.subject)
        link.expires_at.FromMilliseconds(
            int(1000 * min(expires_at, credential.expires_at or expires_at))
        )
        sealing = stored.SealLinkRequest(artifact_id=artifact_id, actor_id=caller.id, link=link)
        sealed = await self._store.call(self._stub.SealLink, sealing, timeout=5, repeatable=True)
        return messages.CreateArtifactLinkResponse(
            url=f"{CONTENT_PATH.format(artifact_id=artifact_id)}?link={sealed.link}",
            expires_at=link.expires_at,
        )

    async def delete_artifact(
        self, request: messages.DeleteArtifactRequest, caller: Actor
    ) -> messages.DeleteArtifactResponse:
        artifact_id = (await self._opening(request.artifact_id, caller)).artifact_id
        erasing = stored.EraseArtifactRequest(artifact_id=artifact_id, actor_id=caller.id)
        await self._store.call(self._stub.EraseArtifact, erasing, timeout=5)
        return messages.DeleteArtifactResponse()

    async def _opening(self, artifact_id: str, caller: Actor) -> stored.Opening:
        """On a fresh directory, so that a revoked key opens nothing more."""
        await self._directory.confirm(caller)
        return stored.Opening(artifact_id=checked_id(artifact_id, "artifact"), actor_id=caller.id)
