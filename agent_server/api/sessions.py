"""SessionService. The store answers for the caller's own sessions, and for no others."""

from collections.abc import Awaitable, Callable
from typing import Any

from backstay.agent.v1 import sessions_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import sessions_pb2_grpc
from backstay.internal.store.v1.changes_pb2 import Change, OpenSession
from backstay.internal.store.v1.sessions_pb2 import ServeOwnerRequest
from backstay.shared.directory import Directory
from backstay.shared.guard import Actor
from backstay.shared.ids import new_id
from backstay.shared.rpc.channel import Peer
from backstay.shared.store.commits import CommitStream


def _by_the_store(
    name: str, *, writes: bool = False
) -> Callable[["SessionServicer", Any, Actor], Awaitable[Any]]:
    async def serve(self: "SessionServicer", request: Any, caller: Actor) -> Any:
        if writes:  # So that a revocation binds it at once.
            await self._directory.confirm(caller)
        asked = ServeOwnerRequest(actor_id=caller.id, **{name: request})
        answer = await self._store.call(self._stub.ServeOwner, asked, repeatable=not writes)
        return getattr(answer, name)

    return serve


class SessionServicer:
    list_sessions = _by_the_store("list_sessions")
    get_session = _by_the_store("get_session")
    list_session_messages = _by_the_store("list_session_messages")
    replay_session = _by_the_store("replay_session")
    list_checkpoints = _by_the_store("list_checkpoints")
    fork_session = _by_the_store("fork_session", writes=True)
    archive_session = _by_the_store("archive_session", writes=True)
    delete_session = _by_the_store("delete_session", writes=True)
    delete_sessions = _by_the_store("delete_sessions", writes=True)
    create_checkpoint = _by_the_store("create_checkpoint", writes=True)
    delete_checkpoint = _by_the_store("delete_checkpoint", writes=True)
    _with_key = _by_the_store("create_session")

    def __init__(self, store: Peer, commits: CommitStream, directory: Directory) -> None:
        self._store = store
        self._stub = sessions_pb2_grpc.SessionStoreServiceStub(store.channel)
        self._commits = commits
        self._directory = directory

    async def create_session(
        self, request: sessions_pb2.CreateSessionRequest, caller: Actor
    ) -> sessions_pb2.CreateSessionResponse:
        if request.HasField("key"):
            if request.pinned or not 0 < len(request.key) <= 255:
                message = "A session's key has 1 to 255 characters, and cannot go with `pinned`."
                raise BackstayError(Code.INVALID_INPUT, message)
            found: sessions_pb2.CreateSessionResponse = await self._with_key(request, caller)
            return found
        digest = ""
        if request.pinned:
            guard = await self._directory.refresh()
            guard.require_release()
            digest = guard.release_digest
        opening = OpenSession(tenant=caller.tenant, actor_id=caller.id, release_digest=digest)
        change = Change(session_id=new_id(), open_session=opening)
        await self._commits.commit(change)
        return sessions_pb2.CreateSessionResponse(
            session_id=change.session_id, release_digest=digest or None
        )
