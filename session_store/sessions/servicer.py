"""SessionStoreService. Each method takes the caller, who must own all that it touches."""

from contextlib import aclosing

from backstay.agent.v1 import sessions_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.sessions_pb2 import ServeOwnerRequest, ServeOwnerResponse
from backstay.shared.limits import MAX_SESSIONS_PER_DELETE, MIB
from backstay.shared.paging import checked_limit, checked_sequence_cursor
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.log import AuditLog
from session_store.log import NOT_FOR_CALLERS, Log, as_callers_see
from session_store.sessions.chat import read_chat
from session_store.sessions.checkpoints import Checkpoints, owners_action
from session_store.sessions.closer import Closer
from session_store.sessions.forks import Forks
from session_store.sessions.keys import session_with_key
from session_store.sessions.summaries import Summaries


class SessionStoreServicer:
    def __init__(
        self, database: Database, keyring: Keyring, audit_log: AuditLog, closer: Closer
    ) -> None:
        self._database = database
        self._keyring = keyring
        self._audit_log = audit_log
        self._closer = closer
        self._log = Log(database, keyring)
        self._summaries = Summaries(database, keyring)
        self._checkpoints = Checkpoints(database, keyring, audit_log)
        self._forks = Forks(database, keyring, self._log, audit_log)

    async def serve_owner(self, request: ServeOwnerRequest) -> ServeOwnerResponse:
        name = request.WhichOneof("asked") or ""
        answer = await getattr(self, name)(request.actor_id, getattr(request, name))
        return ServeOwnerResponse(**{name: answer})

    async def create_session(
        self, actor_id: str, request: messages.CreateSessionRequest
    ) -> messages.CreateSessionResponse:
        session_id = await session_with_key(self._database, self._keyring, actor_id, request.key)
        return messages.CreateSessionResponse(session_id=session_id)

    async def list_sessions(
        self, actor_id: str, request: messages.ListSessionsRequest
    ) -> messages.ListSessionsResponse:
        return await self._summaries.page(actor_id, request)

    async def get_session(
        self, actor_id: str, request: messages.GetSessionRequest
    ) -> messages.GetSessionResponse:
        session = await self._summaries.own(actor_id, request.session_id)
        return messages.GetSessionResponse(session=await self._summaries.read(session.id))

    async def list_session_messages(
        self, actor_id: str, request: messages.ListSessionMessagesRequest
    ) -> messages.ListSessionMessagesResponse:
        session = await self._summaries.own(actor_id, request.session_id)
        page = await read_chat(self._database, self._log, session, request)
        await self._audit_log.record(owners_action(session, "session.read"))
        return page

    async def replay_session(
        self, actor_id: str, request: messages.ReplaySessionRequest
    ) -> messages.ReplaySessionResponse:
        session = await self._summaries.own(actor_id, request.session_id)
        limit = checked_limit(request, default=100)
        page, size = messages.ReplaySessionResponse(), 0
        events = self._log.rebuild(
            session.id,
            after=checked_sequence_cursor(request),
            through=await self._checkpoints.point(session, request),
            without=NOT_FOR_CALLERS,
        )
        async with aclosing(events):
            async for event in events:
                if not (seen := as_callers_see([event])):
                    continue
                if len(page.events) == limit or size > MIB:
                    page.next_cursor = str(page.events[-1].sequence)
                    break
                page.events.extend(seen)
                size += page.events[-1].ByteSize()
        await self._audit_log.record(owners_action(session, "session.replay"))
        return page

    async def fork_session(
        self, actor_id: str, request: messages.ForkSessionRequest
    ) -> messages.ForkSessionResponse:
        session = await self._summaries.own(actor_id, request.session_id)
        fork_id = await self._forks.fork(session, await self._checkpoints.point(session, request))
        return messages.ForkSessionResponse(session=await self._summaries.read(fork_id))

    async def archive_session(
        self, actor_id: str, request: messages.ArchiveSessionRequest
    ) -> messages.ArchiveSessionResponse:
        session = await self._summaries.own(actor_id, request.session_id)
        await self._closer.archive(session.id, by=actor_id)
        return messages.ArchiveSessionResponse(session=await self._summaries.read(session.id))

    async def delete_session(
        self, actor_id: str, request: messages.DeleteSessionRequest
    ) -> messages.DeleteSessionResponse:
        session = await self._summaries.own(actor_id, request.session_id)
        erased = await self._closer.delete([session.id], by=actor_id)
        return messages.DeleteSessionResponse(erased=erased)

    async def delete_sessions(
        self, actor_id: str, request: messages.DeleteSessionsRequest
    ) -> messages.DeleteSessionsResponse:
        if not 1 <= len(request.session_ids) <= MAX_SESSIONS_PER_DELETE:
            message = f"sessionIds must name from 1 to {MAX_SESSIONS_PER_DELETE} sessions."
            raise BackstayError(Code.INVALID_INPUT, message)
        found = [each.id for each in await self._summaries.find(actor_id, *request.session_ids)]
        erased = await self._closer.delete(found, by=actor_id)
        return messages.DeleteSessionsResponse(deleted_session_ids=found, erased=erased)

    async def create_checkpoint(
        self, actor_id: str, request: messages.CreateCheckpointRequest
    ) -> messages.CreateCheckpointResponse:
        session = await self._summaries.own(actor_id, request.session_id)
        checkpoint = await self._checkpoints.create(session, request)
        return messages.CreateCheckpointResponse(checkpoint=checkpoint)

    async def list_checkpoints(
        self, actor_id: str, request: messages.ListCheckpointsRequest
    ) -> messages.ListCheckpointsResponse:
        session = await self._summaries.own(actor_id, request.session_id)
        return await self._checkpoints.page(session, request)

    async def delete_checkpoint(
        self, actor_id: str, request: messages.DeleteCheckpointRequest
    ) -> messages.DeleteCheckpointResponse:
        session = await self._summaries.own(actor_id, request.session_id)
        await self._checkpoints.delete(session, request.checkpoint_id)
        return messages.DeleteCheckpointResponse()
