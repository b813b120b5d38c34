"""SourceService."""

from functools import partial

from agent_server.api.actors import require_peer
from agent_server.api.administration import Administration
from backstay.admin.v1 import actors_pb2
from backstay.agent.v1 import sources_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import forgetting_pb2 as stored
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.directory_pb2 import ActorRecord
from backstay.internal.store.v1.forgetting_pb2_grpc import ForgettingServiceStub
from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.shared.audit import Auditor, action
from backstay.shared.directory import Directory
from backstay.shared.failures import invalid
from backstay.shared.guard import (
    DEFAULT_TENANT,
    ERASE_ACTORS,
    FIRST_ADMIN,
    FORGET_SOURCES,
    READ_RUNS,
    Actor,
    Guard,
)
from backstay.shared.ids import not_found
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.rpc.channel import Peer
from backstay.shared.sources import (
    ACTOR,
    DOCUMENT,
    KNOWLEDGE_BASE,
    MEMORY,
    checked_ref,
    source_facts,
)
from backstay.shared.store.forgetting import Forgetting

_REVOCABLE = (MEMORY, DOCUMENT, KNOWLEDGE_BASE)
_FOR_GOOD = (
    messages.INVALIDATION_REASON_DELETED,
    messages.INVALIDATION_REASON_EXPIRED,
    messages.INVALIDATION_REASON_SUPERSEDED,
)


class SourceServicer:
    def __init__(self, store: Peer, directory: Directory, administration: Administration) -> None:
        self._call = partial(store.call, repeatable=True)
        self._stub = ForgettingServiceStub(store.channel)
        self._forgetting = Forgetting(store)
        self._auditor = Auditor(store)
        self._directory = directory
        self._administration = administration

    async def forget_source(
        self, request: messages.ForgetSourceRequest, caller: Actor
    ) -> messages.ForgetSourceResponse:
        await self._administration.read(caller, FORGET_SOURCES)
        source, reason = _versioned(request), request.reason or messages.INVALIDATION_REASON_DELETED
        if "." not in source.kind:
            raise invalid(
                "The kind must be <module>.<name>. Delete anything else by its own route."
            )
        if reason not in _FOR_GOOD:
            raise invalid("The reason must be deleted, expired or superseded.")
        if reason == messages.INVALIDATION_REASON_SUPERSEDED and not source.version:
            raise invalid("Name the version that is superseded.")
        deed = action(caller, "source.forget", source.kind, **source_facts(source))
        (made,) = await self._forgetting.invalidate(caller.tenant, [source], reason, action=deed)
        return messages.ForgetSourceResponse(invalidation=await self._read(invalidation_id=made))

    async def revoke_source(
        self, request: messages.RevokeSourceRequest, caller: Actor
    ) -> messages.RevokeSourceResponse:
        source, deed = await self._access(request, caller, "source.revoke")
        (made,) = await self._forgetting.invalidate(
            caller.tenant,
            [source],
            messages.INVALIDATION_REASON_REVOKED,
            actor_id=request.actor_id,
            action=deed,
        )
        return messages.RevokeSourceResponse(invalidation=await self._read(invalidation_id=made))

    async def restore_source(
        self, request: messages.RestoreSourceRequest, caller: Actor
    ) -> messages.RestoreSourceResponse:
        source, deed = await self._access(request, caller, "source.restore")
        await self._forgetting.restore(caller.tenant, [source], request.actor_id, deed)
        return messages.RestoreSourceResponse()

    async def erase_actor(
        self, request: messages.EraseActorRequest, caller: Actor
    ) -> messages.EraseActorResponse:
        def erase(guard: Guard) -> tuple[ActorRecord, Action]:
            tenant = guard.actor(request.id).tenant
            if not guard.manages(caller, tenant, ERASE_ACTORS):
                raise not_found("actor")
            require_peer(guard, caller, guard.roster.actors[request.id].actor)
            if request.id in (caller.id, FIRST_ADMIN):
                message = f"Nobody may erase themselves, or the actor {FIRST_ADMIN!r}."
                raise BackstayError(Code.FORBIDDEN, message)
            remains = actors_pb2.Actor(id=request.id, tenant=tenant, disabled=True)
            erasure = action(caller, "actor.erase", request.id, tenant=tenant)
            return ActorRecord(actor=remains, erased=True), erasure

        actor = (await self._administration.write(caller, ERASE_ACTORS, erase)).actor
        invalidation = await self._read(tenant=actor.tenant, erased_actor_id=actor.id)
        return messages.EraseActorResponse(invalidation=invalidation)

    async def get_invalidation(
        self, request: messages.GetInvalidationRequest, caller: Actor
    ) -> messages.GetInvalidationResponse:
        found = await self._read(invalidation_id=request.invalidation_id)
        permission = ERASE_ACTORS if found.kind == ACTOR else FORGET_SOURCES
        if not (await self._directory.refresh()).manages(caller, found.tenant, permission):
            raise not_found("invalidation")
        return messages.GetInvalidationResponse(invalidation=found)

    async def get_outbox(
        self, _: messages.GetOutboxRequest, caller: Actor
    ) -> messages.GetOutboxResponse:
        await self._administration.read(caller, FORGET_SOURCES)
        tenant = "" if caller.tenant == DEFAULT_TENANT else caller.tenant
        owed = await self._call(self._stub.ReadOutbox, stored.ReadOutboxRequest(tenant=tenant))
        return messages.GetOutboxResponse(queues=owed.queues)

    async def list_source_uses(
        self, request: messages.ListSourceUsesRequest, caller: Actor
    ) -> messages.ListSourceUsesResponse:
        guard = await self._directory.confirm(caller)
        source = _versioned(request)
        wanted = stored.FindUsesRequest(
            tenant=caller.tenant,
            actor_id="" if guard.allows(caller.id, READ_RUNS) else caller.id,
            source=source,
            before_run_id=checked_cursor(request),
            limit=checked_limit(request, default=50),
        )
        found = await self._call(self._stub.FindUses, wanted)
        if any(use.actor_id != caller.id for use in found.uses):
            reading = action(caller, "source.uses", source.kind, **source_facts(source))
            await self._auditor.record(reading)
        return messages.ListSourceUsesResponse(
            uses=found.uses, next_cursor=None if found.last else found.uses[-1].run_id
        )

    async def _access(
        self,
        request: messages.RevokeSourceRequest | messages.RestoreSourceRequest,
        caller: Actor,
        name: str,
    ) -> tuple[SourceRef, Action]:
        guard = await self._administration.read(caller, FORGET_SOURCES)
        source = checked_ref(request.kind, request.source_id)
        if "." not in source.kind and source.kind not in _REVOCABLE:
            raise invalid(f"The kind must be <module>.<name>, or one of: {', '.join(_REVOCABLE)}.")
        if guard.actor(request.actor_id).tenant != caller.tenant:
            raise not_found("actor")
        return source, action(caller, name, source.kind, **source_facts(source, request.actor_id))

    async def _read(self, **named: str) -> messages.Invalidation:
        request = stored.ReadInvalidationRequest(**named)
        found: stored.ReadInvalidationResponse = await self._call(
            self._stub.ReadInvalidation, request
        )
        return found.invalidation


def _versioned(request: messages.ForgetSourceRequest | messages.ListSourceUsesRequest) -> SourceRef:
    version = request.version if request.HasField("version") else None
    return checked_ref(request.kind, request.source_id, version)
