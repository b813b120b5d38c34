"""ImportedSessionService. All that a later call needs is sealed in ids and cursors."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from backstay.agent.v1 import imported_sessions_pb2 as messages
from backstay.agent.v1.chat_pb2 import SessionSummary
from backstay.internal.tools.v1 import session_providers_pb2 as provided
from backstay.internal.tools.v1.session_providers_pb2_grpc import SessionProviderServiceStub
from backstay.shared.audit import Auditor, action
from backstay.shared.directory import Directory
from backstay.shared.guard import Actor
from backstay.shared.ids import not_found
from backstay.shared.imported_sessions import provider_failed
from backstay.shared.paging import bad_cursor, checked_limit
from backstay.shared.rpc.channel import Peer

T = TypeVar("T")


class _Name(msgspec.Struct, array_like=True):
    provider_key: str
    session_id: str


class _Position(msgspec.Struct, array_like=True):
    """In one provider's list."""

    provider_key: str
    cursor: str | None = None
    # The last session so far, which the next page has to follow.
    last_id: str = ""
    last_updated: int | None = None
    # The cursor after 1, 2, 4, 8... pages. A list that runs in a circle comes back to one.
    pages: int = 0
    landmark: str = ""

    def advance(self, sessions: Sequence[SessionSummary], cursor: str) -> None:
        for session in sessions:
            updated = session.updated_at.ToMicroseconds()
            if session.session_id == self.last_id:
                raise provider_failed(self.provider_key, "gave a session twice")
            if self.last_updated is not None and updated > self.last_updated:
                raise provider_failed(self.provider_key, "did not list the last updated first")
            self.last_id, self.last_updated = session.session_id, updated
        if cursor and cursor in (self.cursor, self.landmark):
            raise provider_failed(self.provider_key, "gave a cursor that it had given before")
        self.cursor, self.pages = cursor, self.pages + 1
        if self.pages.bit_count() == 1:
            self.landmark = cursor


class ImportedSessionServicer:
    def __init__(self, store: Peer, tool_host: Peer, directory: Directory) -> None:
        self._tool_host = tool_host
        self._stub = SessionProviderServiceStub(tool_host.channel)
        self._directory = directory
        self._auditor = Auditor(store)
        secret = store.settings.service_token.get_secret_value().encode()
        # Deterministic, so that a session keeps its id.
        self._cipher = AESSIV(hmac.digest(secret, b"imported sessions", "sha512"))

    async def list_imported_sessions(
        self, request: messages.ListImportedSessionsRequest, caller: Actor
    ) -> messages.ListImportedSessionsResponse:
        limit = checked_limit(request, default=50)
        start = self._open(request.cursor, caller, _Position) if request.cursor else _Position("")
        if start is None:
            raise bad_cursor()
        guard = await self._directory.confirm(caller)
        guard.require_release()
        declared, revision = guard.release.imported_sessions, guard.revision
        if start.provider_key in declared:  # The rest of its list must not go missing unnoticed.
            guard.require_use(caller.id, declared[start.provider_key])
        keys = [key for key in sorted(declared) if guard.allows_use(caller.id, declared[key])]

        response, reads = messages.ListImportedSessionsResponse(), []
        for key in (key for key in keys if key >= start.provider_key):
            position = start if key == start.provider_key else _Position(key)
            if room := limit - len(response.sessions):
                asking = provided.ListProvidedSessionsRequest(
                    call=_call(key, caller, revision), cursor=position.cursor, limit=room
                )
                page = await self._tool_host.call(
                    self._stub.ListProvidedSessions, asking, repeatable=True
                )
                position.advance(page.sessions, page.next_cursor)
                response.sessions.extend(self._shown(each, key, caller) for each in page.sessions)
                reads.append(action(caller, "imported-session.list", key, count=len(page.sessions)))
            if position.cursor or not room:
                response.next_cursor = self._seal(position, caller)
                break
        if reads:
            await self._auditor.record(*reads)
        return response

    async def get_imported_session(
        self, request: messages.GetImportedSessionRequest, caller: Actor
    ) -> messages.GetImportedSessionResponse:
        name = self._open(request.imported_session_id, caller, _Name)
        guard = await self._directory.confirm(caller)
        if name is None or (key := name.provider_key) not in guard.release.imported_sessions:
            raise not_found("session")
        guard.require_use(caller.id, guard.release.imported_sessions[key])
        asking = provided.ReadProvidedSessionRequest(
            call=_call(key, caller, guard.revision), session_id=name.session_id
        )
        found = await self._tool_host.call(self._stub.ReadProvidedSession, asking, repeatable=True)
        session = self._shown(found.session, key, caller)
        await self._auditor.record(
            action(caller, "imported-session.read", key, importedSessionId=session.session_id)
        )
        return messages.GetImportedSessionResponse(session=session, messages=found.messages)

    def _shown(self, session: SessionSummary, key: str, caller: Actor) -> SessionSummary:
        session.session_id = self._seal(_Name(key, session.session_id), caller)
        return session

    def _seal(self, value: msgspec.Struct, caller: Actor) -> str:
        sealed = self._cipher.encrypt(msgspec.msgpack.encode(value), _bound(type(value), caller))
        return urlsafe_b64encode(sealed).decode().rstrip("=")

    def _open(self, text: str, caller: Actor, kind: type[T]) -> T | None:
        try:
            opened = self._cipher.decrypt(urlsafe_b64decode(text + "=="), _bound(kind, caller))
            return msgspec.msgpack.decode(opened, type=kind)
        except (InvalidTag, ValueError):
            return None


def _bound(kind: type, caller: Actor) -> list[bytes]:
    return [b"id" if kind is _Name else b"cursor", caller.tenant.encode(), caller.id.encode()]


def _call(key: str, caller: Actor, revision: int) -> provided.ProviderCall:
    return provided.ProviderCall(provider_key=key, actor_id=caller.id, directory_revision=revision)
