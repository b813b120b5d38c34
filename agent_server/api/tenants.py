"""TenantService."""

from collections.abc import Callable, Iterable
from typing import Any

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
from backstay.admin.v1 import tenants_pb2 as messages
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.internal.store.v1.directory_pb2 import TenantRecord
from backstay.shared.audit import action
from backstay.shared.failures import invalid
from backstay.shared.guard import (
    DEFAULT_TENANT,
    MANAGE_ENTITLEMENTS,
    MANAGE_FEATURES,
    MANAGE_ROLES,
    MANAGE_TENANTS,
    Actor,
    Guard,
)
from backstay.shared.ids import not_found
from backstay.shared.limits import MAX_TENANT_BYTES
from backstay.shared.paging import page_of
from backstay.shared.release import ADMIN_ROLE, Guarded, feature_of
from backstay.shared.roster import ALL_TENANTS

_PATTERN_FORM = r"[\w.:/@*-]{1,128}", "a pattern of up to 128 characters, such as shop.*"


class TenantServicer:
    def __init__(self, administration: Administration) -> None:
        self._read = administration.read
        self._write = administration.write

    async def create_tenant(
        self, request: messages.CreateTenantRequest, caller: Actor
    ) -> messages.CreateTenantResponse:
        def create(guard: Guard) -> tuple[TenantRecord, Action]:
            require_operator(caller, "create tenants")
            if checked(request.id, "id", NAME_FORM) in guard.roster.tenants:
                raise BackstayError(Code.ALREADY_EXISTS, f"The tenant id {request.id!r} is taken.")
            creation = action(caller, "tenant.create", request.id, tenant=request.id)
            return TenantRecord(id=request.id), creation

        record = await self._write(caller, MANAGE_TENANTS, create)
        return messages.CreateTenantResponse(tenant=_tenant(record))

    async def get_tenant(
        self, request: messages.GetTenantRequest, caller: Actor
    ) -> messages.GetTenantResponse:
        guard = await self._read(caller, MANAGE_TENANTS)
        record = managed_tenant(guard, caller, request.id, MANAGE_TENANTS)
        return messages.GetTenantResponse(tenant=_tenant(record))

    async def list_tenants(
        self, request: messages.ListTenantsRequest, caller: Actor
    ) -> messages.ListTenantsResponse:
        tenants = (await self._read(caller, MANAGE_TENANTS)).roster.tenants
        seen = (
            tenants.keys() - {ALL_TENANTS} if caller.tenant == DEFAULT_TENANT else {caller.tenant}
        )
        ids, cursor = page_of(sorted(seen), request)
        found = [_tenant(tenants[each]) for each in ids]
        return messages.ListTenantsResponse(tenants=found, next_cursor=cursor)

    async def update_tenant(
        self, request: messages.UpdateTenantRequest, caller: Actor
    ) -> messages.UpdateTenantResponse:
        def update(_: Guard, record: TenantRecord) -> Action:
            require_operator(caller, "disable or enable tenants")
            if request.disabled and record.id == DEFAULT_TENANT:
                raise invalid(f"{DEFAULT_TENANT!r} stays enabled, so that nobody is locked out.")
            record.disabled = request.disabled
            return action(caller, "tenant.update", record.id, disabled=record.disabled)

        record = await self._edit(caller, MANAGE_TENANTS, request.id, update)
        return messages.UpdateTenantResponse(tenant=_tenant(record))

    async def set_role(
        self, request: messages.SetRoleRequest, caller: Actor
    ) -> messages.SetRoleResponse:
        def define(guard: Guard, record: TenantRecord) -> Action:
            name = checked(request.name, "name", NAME_FORM)
            if name == ADMIN_ROLE or name in guard.release.roles:
                raise BackstayError(Code.ALREADY_EXISTS, f"The role {name!r} is the project's.")
            patterns = checked_set(request.permissions, "permission", _PATTERN_FORM)
            _require_held(guard, caller, [*patterns, *record.roles[name].permissions])
            role = messages.Role(name=name, permissions=patterns, tenant=record.id)
            record.roles[name].CopyFrom(role)
            return action(caller, "role.set", name, permissions=patterns)

        record = await self._edit(caller, MANAGE_ROLES, request.tenant, define)
        return messages.SetRoleResponse(role=record.roles[request.name])

    async def list_roles(
        self, request: messages.ListRolesRequest, caller: Actor
    ) -> messages.ListRolesResponse:
        guard = await self._read(caller, MANAGE_ROLES)
        roles = dict(managed_tenant(guard, caller, request.tenant, MANAGE_ROLES).roles)
        for name, patterns in {**guard.release.roles, ADMIN_ROLE: ("*", "system.*")}.items():
            roles[name] = messages.Role(name=name, permissions=patterns)
        names, cursor = page_of(sorted(roles), request)
        return messages.ListRolesResponse(roles=[roles[each] for each in names], next_cursor=cursor)

    async def delete_role(
        self, request: messages.DeleteRoleRequest, caller: Actor
    ) -> messages.DeleteRoleResponse:
        def delete(guard: Guard, record: TenantRecord) -> Action:
            if request.name not in record.roles:
                raise not_found("role of the tenant's own")
            _require_held(guard, caller, record.roles[request.name].permissions)
            del record.roles[request.name]
            return action(caller, "role.delete", request.name)

        await self._edit(caller, MANAGE_ROLES, request.tenant, delete)
        return messages.DeleteRoleResponse()

    async def set_feature(
        self, request: messages.SetFeatureRequest, caller: Actor
    ) -> messages.SetFeatureResponse:
        response = messages.SetFeatureResponse()

        def switch(guard: Guard) -> tuple[TenantRecord, Action]:
            if not request.tenant:
                require_operator(caller, "switch a feature for all. Name your tenant")
            record = _switches(guard, caller, request.tenant)
            key, off = checked(request.key, "key", LABEL_FORM), set(record.features_off)
            record.features_off[:] = sorted(off - {key} if request.enabled else off | {key})
            response.feature.CopyFrom(_feature(guard, record, key))
            facts: dict[str, Any] = {"enabled": request.enabled, "forAll": not request.tenant}
            switching = action(caller, "feature.set", key, tenant=request.tenant, **facts)
            return _checked_size(record), switching

        await self._write(caller, MANAGE_FEATURES, switch)
        return response

    async def list_features(
        self, request: messages.ListFeaturesRequest, caller: Actor
    ) -> messages.ListFeaturesResponse:
        guard = await self._read(caller, MANAGE_FEATURES)
        record, release = _switches(guard, caller, request.tenant), guard.release
        declared: list[Guarded] = [*release.operations.values(), *release.tools.values()]
        declared += [*release.knowledge_bases.values(), *release.imported_sessions.values()]
        off_for_all = guard.roster.tenant(ALL_TENANTS).features_off
        known = {*map(feature_of, declared), *record.features_off, *off_for_all}
        keys, cursor = page_of(sorted(known), request)
        features = [_feature(guard, record, key) for key in keys]
        return messages.ListFeaturesResponse(features=features, next_cursor=cursor)

    async def set_entitlement(
        self, request: messages.SetEntitlementRequest, caller: Actor
    ) -> messages.SetEntitlementResponse:
        def grant(_: Guard, record: TenantRecord) -> Action:
            require_operator(caller, "set entitlements")
            key = checked(request.key, "key", LABEL_FORM)
            entitlement = messages.Entitlement(key=key, expires_at=checked_expiry(request))
            record.entitlements[key].CopyFrom(entitlement)
            return action(caller, "entitlement.set", key, expiresAt=expiry_fact(request))

        record = await self._edit(caller, MANAGE_ENTITLEMENTS, request.tenant, grant)
        return messages.SetEntitlementResponse(entitlement=record.entitlements[request.key])

    async def list_entitlements(
        self, request: messages.ListEntitlementsRequest, caller: Actor
    ) -> messages.ListEntitlementsResponse:
        guard = await self._read(caller, MANAGE_ENTITLEMENTS)
        held = managed_tenant(guard, caller, request.tenant, MANAGE_ENTITLEMENTS).entitlements
        keys, cursor = page_of(sorted(held), request)
        found = [held[key] for key in keys]
        return messages.ListEntitlementsResponse(entitlements=found, next_cursor=cursor)

    async def delete_entitlement(
        self, request: messages.DeleteEntitlementRequest, caller: Actor
    ) -> messages.DeleteEntitlementResponse:
        def delete(_: Guard, record: TenantRecord) -> Action:
            require_operator(caller, "set entitlements")
            if request.key not in record.entitlements:
                raise not_found("entitlement")
            del record.entitlements[request.key]
            return action(caller, "entitlement.delete", request.key)

        await self._edit(caller, MANAGE_ENTITLEMENTS, request.tenant, delete)
        return messages.DeleteEntitlementResponse()

    async def _edit(
        self,
        caller: Actor,
        permission: str,
        tenant_id: str,
        edit: Callable[[Guard, TenantRecord], Action],
    ) -> TenantRecord:
        def change(guard: Guard) -> tuple[TenantRecord, Action]:
            record = managed_tenant(guard, caller, tenant_id, permission)
            done = edit(guard, record)
            done.tenant = tenant_id
            return _checked_size(record), done

        return await self._write(caller, permission, change)


def _tenant(record: TenantRecord) -> messages.Tenant:
    return messages.Tenant(id=record.id, disabled=record.disabled)


def _require_held(guard: Guard, caller: Actor, patterns: Iterable[str]) -> None:
    """A pattern's `*` is matched only by a `*` of the caller's, which covers as much."""
    for pattern in patterns:
        guard.require(caller.id, pattern)


def _switches(guard: Guard, caller: Actor, tenant_id: str) -> TenantRecord:
    if tenant_id:
        return managed_tenant(guard, caller, tenant_id, MANAGE_FEATURES)
    return copy_of(guard.roster.tenants.get(ALL_TENANTS, TenantRecord(id=ALL_TENANTS)))


def _feature(guard: Guard, record: TenantRecord, key: str) -> messages.Feature:
    off = key in record.features_off
    for_all = key in guard.roster.tenant(ALL_TENANTS).features_off
    off_for_all = off if record.id == ALL_TENANTS else for_all
    return messages.Feature(key=key, enabled=not (off or off_for_all), off_for_all=off_for_all)


def _checked_size(record: TenantRecord) -> TenantRecord:
    """Entitlements do not count, so that a tenant cannot crowd them out."""
    if (
        TenantRecord(roles=record.roles, features_off=record.features_off).ByteSize()
        > MAX_TENANT_BYTES
    ):
        raise invalid(f"A tenant's roles and switches take at most {MAX_TENANT_BYTES:,} bytes.")
    return record
