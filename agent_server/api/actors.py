"""ActorService. It judges on a fresh directory, so a revocation binds it at once."""

import re
from collections.abc import Collection

from backstay.admin.v1 import actors_pb2
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import directory_pb2, directory_pb2_grpc
from backstay.shared.audit import action
from backstay.shared.directory import Directory
from backstay.shared.guard import FIRST_ADMIN, MANAGE_ACTORS, Actor, Guard
from backstay.shared.ids import new_token, not_found, token_hash
from backstay.shared.release import ADMIN_ROLE
from backstay.shared.rpc.channel import Peer

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@+-]{0,127}")


class ActorServicer:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._store = store
        self._stub = directory_pb2_grpc.DirectoryServiceStub(store.channel)
        self._directory = directory

    async def create_actor(
        self, request: actors_pb2.CreateActorRequest, caller: Actor
    ) -> actors_pb2.CreateActorResponse:
        guard = await self._directory.refresh()
        guard.require(caller.id, MANAGE_ACTORS)
        tenant = request.tenant or caller.tenant
        for field, name in (("id", request.id), ("tenant", tenant)):
            if not _NAME.fullmatch(name):
                rule = "1 to 128 letters, digits or _.@+-, starting with a letter or digit"
                raise BackstayError(Code.INVALID_INPUT, f"The {field} must be {rule}.")
        if not guard.manages(caller, tenant):
            raise BackstayError(Code.FORBIDDEN, "You may manage only your own tenant's actors.")
        roles = _checked_roles(guard, caller, request.roles, before=())

        token = new_token()
        actor = actors_pb2.Actor(id=request.id, tenant=tenant, roles=roles)
        record = directory_pb2.ActorRecord(actor=actor, token_hash=token_hash(token))
        adding = directory_pb2.AddActorRequest(record=record)
        await self._store.call(self._stub.AddActor, adding, timeout=5, repeatable=True)
        return actors_pb2.CreateActorResponse(id=request.id, token=token)

    async def update_actor(
        self, request: actors_pb2.UpdateActorRequest, caller: Actor
    ) -> actors_pb2.UpdateActorResponse:
        guard = await self._directory.refresh()
        guard.require(caller.id, MANAGE_ACTORS)
        actor = guard.actor(request.id)
        if not guard.manages(caller, actor.tenant):
            raise not_found("actor")
        roles = _checked_roles(guard, caller, request.roles, before=actor.roles)
        if actor.id == FIRST_ADMIN and ADMIN_ROLE not in roles:
            message = f"The actor {FIRST_ADMIN!r} keeps its role, so that nobody is locked out."
            raise BackstayError(Code.INVALID_INPUT, message)

        update = action(caller, "actor.update", actor.id, tenant=actor.tenant, roles=roles)
        setting = directory_pb2.SetRolesRequest(actor_id=actor.id, roles=roles, action=update)
        await self._store.call(self._stub.SetRoles, setting, timeout=5, repeatable=True)
        updated = actors_pb2.Actor(id=actor.id, tenant=actor.tenant, roles=roles)
        return actors_pb2.UpdateActorResponse(actor=updated)


def _checked_roles(
    guard: Guard, caller: Actor, roles: Collection[str], *, before: Collection[str]
) -> list[str]:
    known = {ADMIN_ROLE, *guard.release.roles}
    for role in roles:
        if role not in known and role not in before:
            message = f"There is no role {role[:100]!r}. The roles are: {', '.join(sorted(known))}."
            raise BackstayError(Code.INVALID_INPUT, message)
    if (ADMIN_ROLE in roles) != (ADMIN_ROLE in before) and (
        ADMIN_ROLE not in guard.actor(caller.id).roles
    ):
        raise BackstayError(Code.FORBIDDEN, "Only an admin may give or take the role admin.")
    return sorted(set(roles))
