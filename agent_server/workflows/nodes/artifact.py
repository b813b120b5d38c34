"""An artifact node. The artifact's id comes from the node's, so a resumed run makes no second."""

from functools import partial
from io import BytesIO

from agent_server.workflows.execution import Result, Task
from backstay.agent.v1 import artifacts_pb2
from backstay.errors import Code
from backstay.shared.ids import id_within
from backstay.shared.rpc.channel import Peer
from backstay.shared.store.artifacts import write_once
from backstay.shared.tasks import patiently
from backstay.shared.workflows.graph import Artifact


class ArtifactWriter:
    def __init__(self, store: Peer, max_bytes: int) -> None:
        self._store = store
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
            actor_id=lease.actor_id,
            tenant=tenant,
        )
        origin = lease.session_id, list(task.uses)
        await patiently(partial(write_once, self._store, artifact, BytesIO(content), *origin))
        return Result({"artifactId": artifact.artifact_id})
