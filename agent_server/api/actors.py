"""ActorService."""

import hashlib
import json
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from agent_server.api.administration import (
    LABEL_FORM,
    NAME_FORM,
    Administration,
    checked,
    checked_expiry,
    checked_set,
    copy_of,
    expiry_fact,
    managed_tenant,
    require_operator,
)
from backstay.admin.v1 import actors_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.directory_pb2 import ActorRecord, KeyRecord
from backstay.shared.audit import action
from backstay.shared.failures import invalid
from backstay.shared.guard import (
    DEFAULT_TENANT,
    FIRST_ADMIN,
    MANAGE_ACTORS,
    MANAGE_KEYS,
    PERMISSIONS,
    Actor,
    Guard,
)
from backstay.shared.ids import new_id, new_token, not_found, token_hash
from backstay.shared.limits import MAX_ACTORS_PER_TENANT, MAX_KEYS_PER_ACTOR, MAX_NAMES_PER_LIST
from backstay.shared.paging import page_of
from backstay.shared.release import ADMIN_ROLE
from backstay.shared.roster import ADMIN_TOKEN_KEY_ID, ALL_TENANTS

_SUBJECT_FORM = r"[ -~]{1,255}", "1 to 255 printable ASCII characters"
_KEY_NAME_FORM = r"[^\x00-\x1f\x7f-\x9f]{0,100}", "at most 100 characters, none a control character"
_CHANGEABLE = ("roles", "scopes", "disabled", "oidc_subject")


class ActorServicer:
    def __init__(self, administration: Administration) -> None:
        self._read = administration.read
        self._write = administration.write
        self._confirm = administration.confirm

    async def create_actor(
        self, request: messages.CreateActorRequest, caller: Actor
    ) -> messages.CreateActorResponse:
        token, key_id = new_token(), new_id()

        def create(guard: Guard) -> tuple[ActorRecord, Action]:
            actor = messages.Actor(
                id=checked(request.id, "id", NAME_FORM),
                tenant=checked(request.tenant or caller.tenant, "tenant", NAME_FORM),
            )
            if not guard.manages(caller, actor.tenant):
                raise BackstayError(Code.FORBIDDEN, "You may manage only your own tenant's actors.")
            _set_roles(guard, caller, actor, request.roles)
            actor.scopes[:] = checked_set(request.scopes, "scope", LABEL_FORM)
            _set_subject(caller, actor, request.oidc_subject)
            if actor.id in guard.roster.actors:
                raise BackstayError(Code.ALREADY_EXISTS, f"The actor id {actor.id!r} is taken.")
            _require_room(guard, caller)
            given = {"roles", *(field.name for field, _ in actor.ListFields())}
            record = ActorRecord(actor=actor, keys=[_new_key(token, key_id)])
            return record, _action(caller, "actor.create", actor, given, keyId=key_id)

        await self._write(caller, MANAGE_ACTORS, create)
        return messages.CreateActorResponse(id=request.id, token=token)

    async def get_actor(
        self, request: messages.GetActorRequest, caller: Actor
    ) -> messages.GetActorResponse:
        guard = await self._read(caller, MANAGE_ACTORS)
        record = _managed(guard, caller, request.id, MANAGE_ACTORS)
        return messages.GetActorResponse(actor=record.actor)

    async def get_authority(
        self, _: messages.GetAuthorityRequest, caller: Actor
    ) -> messages.GetAuthorityResponse:
        guard = await self._confirm(caller)
        release = guard.release
        usable = [
            sorted(key for key, each in declared.items() if guard.allows_use(caller.id, each))
            for declared in (release.operations, release.tools, release.knowledge_bases)
        ]
        return messages.GetAuthorityResponse(
            actor=guard.roster.actors[caller.id].actor,
            release_digest=guard.release_digest or None,
            access_digest=hashlib.sha256(json.dumps(usable).encode()).hexdigest(),
            permissions=[each for each in PERMISSIONS if guard.allows(caller.id, each)],
        )

    async def list_actors(
        self, request: messages.ListActorsRequest, caller: Actor
    ) -> messages.ListActorsResponse:
        guard = await self._read(caller, MANAGE_ACTORS)
        group = ALL_TENANTS
        if request.tenant or caller.tenant != DEFAULT_TENANT:
            group = managed_tenant(guard, caller, request.tenant or caller.tenant, MANAGE_ACTORS).id
        ids, cursor = page_of(guard.roster.members(group), request)
        actors = [guard.roster.actors[each].actor for each in ids]
        return messages.ListActorsResponse(actors=actors, next_cursor=cursor)

    async def update_actor(
        self, request: messages.UpdateActorRequest, caller: Actor
    ) -> messages.UpdateActorResponse:
        def update(guard: Guard) -> tuple[ActorRecord, Action]:
            record = _managed(guard, caller, request.id, MANAGE_ACTORS)
            actor, named = record.actor, _named_fields(request)
            if named & {"disabled", "oidc_subject"}:
                require_peer(guard, caller, actor)
            if "roles" in named:
                _set_roles(guard, caller, actor, request.roles)
            if "scopes" in named:
                actor.scopes[:] = checked_set(request.scopes, "scope", LABEL_FORM)
            if "disabled" in named:
                actor.disabled = request.disabled
            if "oidc_subject" in named:
                guard.require(caller.id, MANAGE_KEYS)  # A subject opens the same doors as a key.
                _set_subject(caller, actor, request.oidc_subject)
            if actor.id == FIRST_ADMIN and (actor.disabled or ADMIN_ROLE not in actor.roles):
                rule = "keeps its role and stays enabled, so that nobody is locked out"
                raise invalid(f"The actor {FIRST_ADMIN!r} {rule}.")
            return record, _action(caller, "actor.update", actor, named)

        record = await self._write(caller, MANAGE_ACTORS, update)
        return messages.UpdateActorResponse(actor=record.actor)

    async def create_api_key(
        self, request: messages.CreateApiKeyRequest, caller: Actor
    ) -> messages.CreateApiKeyResponse:
        token, key_id = new_token(), new_id()

        def issue(guard: Guard) -> tuple[ActorRecord, Action]:
            record = _managed(guard, caller, request.actor_id, MANAGE_KEYS)
            require_peer(guard, caller, record.actor)
            name = checked(request.name, "name", _KEY_NAME_FORM)
            if all(each.key.key_id != key_id for each in record.keys):
                record.keys.append(_new_key(token, key_id, name, checked_expiry(request)))
            if len(record.keys) > MAX_KEYS_PER_ACTOR:
                raise invalid(f"The actor has {MAX_KEYS_PER_ACTOR} keys already. Revoke one.")
            facts = {"keyId": key_id, "expiresAt": expiry_fact(request)}
            return record, _action(caller, "key.create", record.actor, (), **facts)

        await self._write(caller, MANAGE_KEYS, issue)
        return messages.CreateApiKeyResponse(key_id=key_id, token=token)

    async def list_api_keys(
        self, request: messages.ListApiKeysRequest, caller: Actor
    ) -> messages.ListApiKeysResponse:
        guard = await self._read(caller, MANAGE_KEYS)
        record = _managed(guard, caller, request.actor_id, MANAGE_KEYS)
        keys = {each.key.key_id: each.key for each in record.keys}
        ids, cursor = page_of(sorted(keys), request)
        return messages.ListApiKeysResponse(keys=[keys[each] for each in ids], next_cursor=cursor)

    async def revoke_api_key(
        self, request: messages.RevokeApiKeyRequest, caller: Actor
    ) -> messages.RevokeApiKeyResponse:
        def revoke(guard: Guard) -> tuple[ActorRecord, Action]:
            record = _managed(guard, caller, request.actor_id, MANAGE_KEYS)
            require_peer(guard, caller, record.actor)
            kept = [each for each in record.keys if each.key.key_id != request.key_id]
            if len(kept) == len(record.keys):
                raise not_found("key")
            if request.key_id == ADMIN_TOKEN_KEY_ID:
                raise invalid("To revoke this key, start with another BACKSTAY_ADMIN_TOKEN.")
            revocation = _action(caller, "key.revoke", record.actor, (), keyId=request.key_id)
            return ActorRecord(actor=record.actor, keys=kept, sign_ins=record.sign_ins), revocation

        await self._write(caller, MANAGE_KEYS, revoke)
        return messages.RevokeApiKeyResponse()


def _action(
    caller: Actor, name: str, actor: messages.Actor, fields: Collection[str], **facts: Any
) -> Action:
    """With the values that these fields now have."""
    for field, value in (
        ("roles", [*actor.roles]),
        ("scopes", [*actor.scopes]),
        ("disabled", actor.disabled),
        ("oidc_subject", actor.oidc_subject),
    ):
        if field in fields:
            facts[actor.DESCRIPTOR.fields_by_name[field].json_name] = value
    return action(caller, name, actor.id, tenant=actor.tenant, **facts)


def _managed(guard: Guard, caller: Actor, actor_id: str, permission: str) -> ActorRecord:
    if not guard.manages(caller, guard.actor(actor_id).tenant, permission):
        raise not_found("actor")
    if (record := guard.roster.actors[actor_id]).erased:
        raise not_found("actor")
    return copy_of(record)


def _require_room(guard: Guard, caller: Actor) -> None:
    """Every service holds every actor in memory, so one tenant could otherwise fill them all."""
    members = () if caller.tenant == DEFAULT_TENANT else guard.roster.members(caller.tenant)
    if len(members) >= MAX_ACTORS_PER_TENANT:
        raise invalid(f"Past {MAX_ACTORS_PER_TENANT:,} actors, only the operator can add more.")


def require_peer(guard: Guard, caller: Actor, actor: messages.Actor) -> None:
    """Or a manager could become an admin by way of an admin's key, or shut the admins out."""
    if ADMIN_ROLE in actor.roles and ADMIN_ROLE not in guard.actor(caller.id).roles:
        raise BackstayError(Code.FORBIDDEN, "Only an admin may do this to an admin.")


def _named_fields(request: messages.UpdateActorRequest) -> set[str]:
    if not request.HasField("update_mask"):
        return {field.name for field, _ in request.ListFields()} - {"id"} or {"roles"}
    named = set(request.update_mask.paths)
    if not named or not named.issubset(_CHANGEABLE):
        raise invalid(f"Name one or more of the fields: {', '.join(_CHANGEABLE)}.")
    return named


def _new_key(
    token: str, key_id: str, name: str = "", expires_at: Timestamp | None = None
) -> KeyRecord:
    key = messages.ApiKey(key_id=key_id, name=name, expires_at=expires_at)
    key.created_at.FromDatetime(datetime.now(UTC))
    return KeyRecord(key=key, token_hash=token_hash(token))


def _set_subject(caller: Actor, actor: messages.Actor, subject: str) -> None:
    if subject != actor.oidc_subject:
        # All tenants share the issuer, so one of them could otherwise claim another's people.
        require_operator(caller, "link OIDC subjects")
    if subject:
        actor.oidc_subject = checked(subject, "subject", _SUBJECT_FORM)
    else:
        actor.ClearField("oidc_subject")


def _set_roles(guard: Guard, caller: Actor, actor: messages.Actor, roles: Collection[str]) -> None:
    if len(roles) > MAX_NAMES_PER_LIST:
        raise invalid(f"There are over {MAX_NAMES_PER_LIST} roles.")
    known = {ADMIN_ROLE, *guard.release.roles, *guard.roster.tenant(actor.tenant).grants}
    for role in roles:
        if role not in known and role not in actor.roles:
            listed = ", ".join(sorted(known))[:1000]
            raise invalid(f"There is no role {role[:100]!r}. The roles are: {listed}.")
    if (ADMIN_ROLE in roles) != (ADMIN_ROLE in actor.roles) and (
        ADMIN_ROLE not in guard.actor(caller.id).roles
    ):
        raise BackstayError(Code.FORBIDDEN, "Only an admin may give or take the role admin.")
    actor.roles[:] = sorted(set(roles))
