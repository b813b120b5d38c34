"""A service's copy of the directory, which is never used when over a second old."""

import time
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

import msgspec
from cachetools import LRUCache, TTLCache

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import directory_pb2, directory_pb2_grpc
from backstay.shared.credential import Credential
from backstay.shared.guard import Actor, Guard
from backstay.shared.release import Release
from backstay.shared.rpc.channel import Peer
from backstay.shared.tasks import Batcher

T = TypeVar("T")
ResultT = TypeVar("ResultT")

_MAX_AGE_SECONDS = 1.0
# So that a token does not long outlive the key that signed it.
_VERIFIED_SECONDS = 60


class DirectorySource(Protocol):
    async def read_directory(
        self, request: directory_pb2.ReadDirectoryRequest
    ) -> directory_pb2.ReadDirectoryResponse: ...

    async def read_release(
        self, request: directory_pb2.ReadReleaseRequest
    ) -> directory_pb2.ReadReleaseResponse: ...

    async def verify_token(
        self, request: directory_pb2.VerifyTokenRequest
    ) -> directory_pb2.VerifyTokenResponse: ...


class RemoteDirectory:
    """The source for every service but the store."""

    def __init__(self, store: Peer) -> None:
        self._store = store
        self._stub = directory_pb2_grpc.DirectoryServiceStub(store.channel)

    async def read_directory(
        self, request: directory_pb2.ReadDirectoryRequest
    ) -> directory_pb2.ReadDirectoryResponse:
        return await self._store.call(self._stub.ReadDirectory, request, timeout=3, repeatable=True)

    async def read_release(
        self, request: directory_pb2.ReadReleaseRequest
    ) -> directory_pb2.ReadReleaseResponse:
        return await self._store.call(self._stub.ReadRelease, request, repeatable=True)

    async def verify_token(
        self, request: directory_pb2.VerifyTokenRequest
    ) -> directory_pb2.VerifyTokenResponse:
        return await self._store.call(self._stub.VerifyToken, request, timeout=5, repeatable=True)


class Directory:
    def __init__(self, source: DirectorySource) -> None:
        self._source = source
        self._guard = Guard()
        self._confirmed_at = -_MAX_AGE_SECONDS
        self._refreshes = Batcher(self._catch_up)
        self._releases: LRUCache[str, Release] = LRUCache(16)
        self._verified: TTLCache[bytes, tuple[str, float]] = TTLCache(50_000, _VERIFIED_SECONDS)
        self.grant_key = b""  # Known after the first judgement.

    async def judge(self, decide: Callable[[Guard], T], *, at_least: int = 0) -> T:
        """Decide on the copy. A refusal is final only on a fresh one, so grants apply at once."""
        age = time.monotonic() - self._confirmed_at
        if age < _MAX_AGE_SECONDS and self._guard.revision >= at_least:
            if age > _MAX_AGE_SECONDS / 2 and not self._refreshes.busy:
                # Nobody waits for this one: it keeps a busy service's copy from ever expiring.
                self._refreshes.submit(None).cancel()
            try:
                return decide(self._guard)
            except BackstayError:
                pass
        return decide(await self.refresh())

    async def judge_and_commit(
        self,
        decide: Callable[[Guard], T],
        commit: Callable[[T], Awaitable[ResultT]],
        *,
        at_least: int = 0,
    ) -> ResultT:
        """Commit a decision, and decide again whenever the store finds its revision stale."""
        while True:
            decision = await self.judge(decide, at_least=at_least)
            judged_under = self._guard.revision
            try:
                return await commit(decision)
            except BackstayError as refusal:
                if refusal.code != Code.DIRECTORY_STALE:
                    raise
                at_least = judged_under + 1

    async def authenticate(self, credential: Credential) -> Actor:
        await self.verify(credential)
        return await self.judge(lambda guard: guard.authenticate(credential))

    async def verify(self, credential: Credential) -> None:
        """Fill in whom an OIDC token names. Whether that is anyone is for the guard to say."""
        # The operator chooses the admin token, which may well look like a JWT.
        if not credential.oidc_token or await self.judge(
            lambda guard: guard.roster.holder_of(credential) is not None
        ):
            return
        found = self._verified.get(credential.token_hash)
        if found is None:
            request = directory_pb2.VerifyTokenRequest(token=credential.oidc_token)
            answer = await self._source.verify_token(request)
            found = self._verified[credential.token_hash] = answer.subject, answer.expires_at
        credential.subject, credential.expires_at = found

    async def refresh(self) -> Guard:
        """The directory with every write that returned before this call."""
        await self._refreshes.submit(None)
        return self._guard

    async def confirm(self, caller: Actor) -> Guard:
        """A fresh directory that still lets the caller in, so that a revocation binds at once."""
        guard = await self.refresh()
        guard.confirm(caller)
        return guard

    async def release(self, digest: str) -> Release:
        release = self._releases.get(digest)
        if release is None:
            found = await self._source.read_release(directory_pb2.ReadReleaseRequest(digest=digest))
            release = self._releases[digest] = msgspec.json.decode(found.release_json, type=Release)
        return release

    async def _catch_up(self, waiting: list[None]) -> list[None]:
        page = directory_pb2.ReadDirectoryResponse(revision=self._guard.revision)
        pages = []
        while not page.last:
            asked_at = time.monotonic()
            page = await self._source.read_directory(
                directory_pb2.ReadDirectoryRequest(after_revision=page.revision)
            )
            pages.append(page)
        release = await self.release(page.release_digest) if page.release_digest else Release()
        self._guard.learn(pages, release)
        self.grant_key = page.grant_key
        self._confirmed_at = asked_at
        return waiting
