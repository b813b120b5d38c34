"""An artifact node. The artifact's id comes from the node's, so a resumed run makes no second."""

from functools import partial
from hashlib import sha256

from agent_server.workflows.execution import Result, Task
from backstay.agent.v1 import artifacts_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import artifacts_pb2 as stored
from backstay.internal.store.v1.artifacts_pb2_grpc import ArtifactStoreServiceStub
from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.shared.ids import id_within
from backstay.shared.rpc.channel import Peer
from backstay.shared.sources import SESSION, refs_of
from backstay.shared.store.artifacts import PART_BYTES, PART_SECONDS, ArtifactReader
from backstay.shared.tasks import patiently
from backstay.shared.workflows.graph import Artifact


class ArtifactWriter:
    def __init__(self, store: Peer, max_bytes: int) -> None:
        self._call = partial(store.call, timeout=PART_SECONDS, repeatable=True)
        self._stub = ArtifactStoreServiceStub(store.channel)
        self._reader = ArtifactReader(store)
        self._max_bytes = max_bytes

    async def write(self, node: Artifact, task: Task) -> Result:
        lease, content = task.run.lease, task.given["content"].encode()
        if len(content) > self._max_bytes:
            what = f"gives more than the {self._max_bytes:,} bytes that an artifact may have"
            raise task.execution.failure(Code.PAYLOAD_TOO_LARGE, what)
        tenant = await task.run.commit_authorized(
            lambda guard: ((), guard.actor(lease.actor_id).tenant)
        )
        artifact = artifacts_pb2.Artifact(
            artifact_id=id_within(lease.run_id, task.id),
            media_type=node.content_type,
            size_bytes=len(content),
            sha256=sha256(content).hexdigest(),
            actor_id=lease.actor_id,
            tenant=tenant,
        )
        artifact.created_at.GetCurrentTime()
        sources = [SourceRef(kind=SESSION, id=lease.session_id)]
        sources += (source for use in task.uses for source in refs_of(use))
        await patiently(partial(self._store, artifact, content, sources))
        return Result({"artifactId": artifact.artifact_id})

    async def _store(
        self, artifact: artifacts_pb2.Artifact, content: bytes, sources: list[SourceRef]
    ) -> None:
        artifact_id, actor_id = artifact.artifact_id, artifact.actor_id
        try:
            await self._reader.open(stored.Opening(artifact_id=artifact_id, actor_id=actor_id))
            return
        except BackstayError as error:
            if error.code != Code.NOT_FOUND:
                raise
        beginning = stored.BeginUploadRequest(
            artifact_id=artifact_id, tenant=artifact.tenant, actor_id=actor_id, derived_from=sources
        )
        await self._call(self._stub.BeginUpload, beginning)
        for index, start in enumerate(range(0, len(content), PART_BYTES)):
            data = content[start : start + PART_BYTES]
            part = stored.WritePartRequest(artifact_id=artifact_id, index=index, data=data)
            await self._call(self._stub.WritePart, part)
        await self._call(self._stub.FinishUpload, stored.FinishUploadRequest(artifact=artifact))
