"""Sessions that stay on one release."""

from collections.abc import Awaitable, Callable

import msgspec
from cachetools import LRUCache

from backstay.agent.v1.runs_pb2 import Run
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import releases_pb2_grpc
from backstay.internal.store.v1.releases_pb2 import ReadPinRequest
from backstay.shared.directory import Directory
from backstay.shared.guard import Guard
from backstay.shared.pointers import overlap
from backstay.shared.release import Operation, Release
from backstay.shared.rpc.channel import Peer

# The store refuses a run on another release than its session's, and an input may fit only that.
_SIGNS_OF_A_PIN = {Code.RELEASE_INCOMPATIBLE, Code.INVALID_INPUT}


class Pin(msgspec.Struct, frozen=True):
    digest: str
    release: Release

    def operation(self, guard: Guard, actor_id: str, current: Operation) -> Operation:
        """The pinned operation, as far as the current one still allows it."""
        pinned = self.release.operations.get(current.key)
        if pinned is None:
            message = f"The release that the session is pinned to has no operation {current.key}."
            raise BackstayError(Code.OPERATION_NOT_FOUND, message)
        guard.require_use(actor_id, pinned)
        send = overlap(pinned.sent, current.sent)
        if not send or (pinned.input is None and "/message" not in send):
            message = f"{current.key} may no longer send what the session's release would."
            raise BackstayError(Code.RELEASE_INCOMPATIBLE, message)
        return msgspec.structs.replace(
            pinned,
            send=send,
            max_images=min(pinned.max_images, current.max_images),
            max_input_bytes=min(pinned.max_input_bytes, current.max_input_bytes),
            timeout_seconds=min(pinned.timeout_seconds, current.timeout_seconds),
        )


class Pins:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._store = store
        self._stub = releases_pb2_grpc.ReleaseStoreServiceStub(store.channel)
        self._directory = directory
        self._digests: LRUCache[tuple[str, str], str] = LRUCache(10_000)

    async def admit(
        self, session_id: str, actor_id: str, attempt: Callable[[Pin | None], Awaitable[Run]]
    ) -> Run:
        """A pin is looked up only after a refusal, so that other sessions pay nothing for it."""
        digest = self._digests.get((session_id, actor_id))
        if digest is None:
            try:
                return await attempt(None)
            except BackstayError as refusal:
                if refusal.code not in _SIGNS_OF_A_PIN:
                    raise
                request = ReadPinRequest(session_id=session_id, actor_id=actor_id)
                found = await self._store.call(self._stub.ReadPin, request, repeatable=True)
                if not found.release_digest:
                    raise
            digest = self._digests[session_id, actor_id] = found.release_digest
        return await attempt(Pin(digest, await self._directory.release(digest)))
