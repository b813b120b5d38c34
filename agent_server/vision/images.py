"""Opens a run's images on its actor's authority: at admission, and before every request."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import TTLCache

from backstay.agent.v1.artifacts_pb2 import Artifact
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import Opening
from backstay.internal.store.v1.changes_pb2 import Change
from backstay.shared.guard import Guard
from backstay.shared.limits import MAX_IMAGE_BYTES, MIB
from backstay.shared.release import Operation
from backstay.shared.rpc.channel import Peer
from backstay.shared.store.artifacts import ArtifactReader
from backstay.shared.tasks import is_outage
from backstay.statuses import to_message

_CACHE_BYTES = 64 * MIB
_CACHE_SECONDS = 300
# The largest image takes about 300 MB while it is drawn.
_AT_ONCE = 2


@dataclass(frozen=True, slots=True)
class ShownImage:
    artifact: Artifact
    data_url: str


class Images:
    def __init__(self, store: Peer) -> None:
        self._reader = ArtifactReader(store)
        self._drawing = asyncio.Semaphore(_AT_ONCE)
        # It saves work and grants nothing. By actor too, so that each one's use is audited.
        self._urls: TTLCache[tuple[str, str], str] = TTLCache(
            _CACHE_BYTES, _CACHE_SECONDS, getsizeof=len
        )

    async def check(self, change: Change) -> None:
        """The store gives the refusal, unless this is a repeat of a run that it has admitted."""
        admit = change.admit
        try:
            await self.open(admit.actor_id, admit.started.image_ids, change.session_id)
        except BackstayError as refusal:
            if is_outage(refusal):
                raise
            admit.refusal.CopyFrom(to_message(refusal))

    async def open(
        self, actor_id: str, artifact_ids: Sequence[str], session_id: str = ""
    ) -> list[ShownImage]:
        """With a `session_id`, those that are attachments are kept for that session."""
        openings = [Opening(artifact_id=each, actor_id=actor_id) for each in artifact_ids]
        urls = [await self._data_url(opening) for opening in openings]
        # Last, so that a deletion during the drawing counts too.
        opened = (self._reader.open(each, for_session_id=session_id) for each in openings)
        artifacts = await asyncio.gather(*opened)
        return list(map(ShownImage, artifacts, urls))

    async def _data_url(self, opening: Opening) -> str:
        key = (opening.actor_id, opening.artifact_id)
        if url := self._urls.get(key):
            return url
        async with self._drawing:
            content = bytearray()
            async for part in self._reader.download(opening):
                if part.artifact.size_bytes > MAX_IMAGE_BYTES:
                    message = f"The image {opening.artifact_id} is over {MAX_IMAGE_BYTES:,} bytes."
                    raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
                content += part.data
            url = await asyncio.to_thread(_draw, bytes(content), opening.artifact_id)
        self._urls[key] = url
        return url


def require_showable(
    guard: Guard, actor_id: str, current: Operation, images: Sequence[ShownImage]
) -> None:
    """Under the revision that the request commits with, and the operation as it is now."""
    if len(images) > current.max_images:
        message = f"{current.key} now takes fewer images than this run has."
        raise BackstayError(Code.EGRESS_REFUSED, message)
    for image in images:
        guard.require_artifact(actor_id, image.artifact.tenant, image.artifact.actor_id)


def _draw(content: bytes, artifact_id: str) -> str:
    from agent_server.vision.pixels import data_url

    return data_url(content, artifact_id)
