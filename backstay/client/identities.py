"""The calls that manage actors, keys and tenants, and the values that they return."""

from collections.abc import Sequence
from dataclasses import field
from datetime import datetime

from backstay.admin.v1 import actors_pb2, tenants_pb2
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, deletion, field_of, listing
from backstay.client.mirrors import convert, mirrors
from backstay.client.records import Actor, NewActor


@mirrors(actors_pb2.ApiKey)
class ApiKey:
    key_id: str
    name: str
    created_at: datetime
    expires_at: datetime | None


@mirrors(actors_pb2.CreateApiKeyResponse)
class NewApiKey:
    """The token is given this once: only its hash is stored."""

    key_id: str
    token: str = field(repr=False)


@mirrors(actors_pb2.GetAuthorityResponse)
class Authority:
    """`access_digest` stands for what the actor may use of the project."""

    actor: Actor
    release_digest: str | None
    access_digest: str
    permissions: tuple[str, ...]


@mirrors(tenants_pb2.Tenant)
class Tenant:
    id: str
    disabled: bool


@mirrors(tenants_pb2.Role)
class Role:
    """`tenant` is None for a role that every tenant has."""

    name: str
    permissions: tuple[str, ...]
    tenant: str | None


@mirrors(tenants_pb2.Feature)
class Feature:
    key: str
    enabled: bool
    off_for_all: bool


@mirrors(tenants_pb2.Entitlement)
class Entitlement:
    key: str
    expires_at: datetime | None


def create_actor(
    actor_id: str,
    *,
    roles: Sequence[str] = (),
    tenant: str | None = None,
    scopes: Sequence[str] = (),
    oidc_subject: str | None = None,
) -> Call[NewActor]:
    """Makes an actor and their token, by default in the caller's tenant. It is never retried."""
    request = build(
        actors_pb2.CreateActorRequest,
        id=actor_id,
        roles=roles,
        tenant=tenant,
        scopes=scopes,
        oidc_subject=oidc_subject,
    )
    # A repeat would be ALREADY_EXISTS, and hide that the only copy of the token was lost.
    return Call(request, convert, repeatable=False)


def update_actor(
    actor_id: str,
    *,
    roles: Sequence[str] | None = None,
    scopes: Sequence[str] | None = None,
    disabled: bool | None = None,
    oidc_subject: str | None = None,
) -> Call[Actor]:
    """Replaces what is given, and leaves the rest. The subject "" removes the link."""
    given = {"roles": roles, "scopes": scopes, "disabled": disabled, "oidc_subject": oidc_subject}
    mask = {"paths": [name for name, value in given.items() if value is not None]}
    request = build(actors_pb2.UpdateActorRequest, id=actor_id, update_mask=mask, **given)
    return Call(request, field_of("actor"))


def get_actor(actor_id: str) -> Call[Actor]:
    """Reads an actor."""
    return Call(build(actors_pb2.GetActorRequest, id=actor_id), field_of("actor"))


def get_authority() -> Call[Authority]:
    """Reads who the caller is, and which release is current."""
    return Call(actors_pb2.GetAuthorityRequest(), convert)


def list_actors(*, tenant: str | None = None, page_size: int | None = None) -> Call[Page[Actor]]:
    """Iterates over a tenant's actors, or over all that the caller manages."""
    return listing(actors_pb2.ListActorsRequest, "actors", tenant=tenant, limit=page_size)


def create_api_key(
    actor_id: str, *, name: str = "", expires_at: datetime | None = None
) -> Call[NewApiKey]:
    """Gives an actor another key. It is never retried."""
    request = build(
        actors_pb2.CreateApiKeyRequest, actor_id=actor_id, name=name, expires_at=expires_at
    )
    return Call(request, convert, repeatable=False)


def list_api_keys(actor_id: str, *, page_size: int | None = None) -> Call[Page[ApiKey]]:
    """Iterates over an actor's keys, without their tokens."""
    return listing(actors_pb2.ListApiKeysRequest, "keys", actor_id=actor_id, limit=page_size)


def revoke_api_key(actor_id: str, key_id: str) -> Call[None]:
    """Ends a key for good."""
    request = build(actors_pb2.RevokeApiKeyRequest, actor_id=actor_id, key_id=key_id)
    return deletion(request)


def create_tenant(tenant: str) -> Call[Tenant]:
    """Makes a tenant that has no actor yet. It is never retried."""
    request = build(tenants_pb2.CreateTenantRequest, id=tenant)
    return Call(request, field_of("tenant"), repeatable=False)


def get_tenant(tenant: str) -> Call[Tenant]:
    """Reads a tenant."""
    return Call(build(tenants_pb2.GetTenantRequest, id=tenant), field_of("tenant"))


def list_tenants(*, page_size: int | None = None) -> Call[Page[Tenant]]:
    """Iterates over the tenants that the caller manages."""
    return listing(tenants_pb2.ListTenantsRequest, "tenants", limit=page_size)


def update_tenant(tenant: str, *, disabled: bool) -> Call[Tenant]:
    """Disables a tenant, or enables it again."""
    request = build(tenants_pb2.UpdateTenantRequest, id=tenant, disabled=disabled)
    return Call(request, field_of("tenant"))


def set_role(tenant: str, name: str, permissions: Sequence[str]) -> Call[Role]:
    """Defines or replaces a role of the tenant's own."""
    request = build(tenants_pb2.SetRoleRequest, tenant=tenant, name=name, permissions=permissions)
    return Call(request, field_of("role"))


def list_roles(tenant: str, *, page_size: int | None = None) -> Call[Page[Role]]:
    """Iterates over the roles that a tenant's actors can hold."""
    return listing(tenants_pb2.ListRolesRequest, "roles", tenant=tenant, limit=page_size)


def delete_role(tenant: str, name: str) -> Call[None]:
    """Removes a role of the tenant's own."""
    request = build(tenants_pb2.DeleteRoleRequest, tenant=tenant, name=name)
    return deletion(request)


def set_feature(key: str, *, enabled: bool, tenant: str | None = None) -> Call[Feature]:
    """Switches a feature for one tenant, or for all."""
    request = build(tenants_pb2.SetFeatureRequest, key=key, enabled=enabled, tenant=tenant)
    return Call(request, field_of("feature"))


def list_features(
    *, tenant: str | None = None, page_size: int | None = None
) -> Call[Page[Feature]]:
    """Iterates over the features as they are for one tenant, or for all."""
    return listing(tenants_pb2.ListFeaturesRequest, "features", tenant=tenant, limit=page_size)


def set_entitlement(
    tenant: str, key: str, *, expires_at: datetime | None = None
) -> Call[Entitlement]:
    """Grants an entitlement, or replaces its expiry."""
    request = build(
        tenants_pb2.SetEntitlementRequest, tenant=tenant, key=key, expires_at=expires_at
    )
    return Call(request, field_of("entitlement"))


def list_entitlements(tenant: str, *, page_size: int | None = None) -> Call[Page[Entitlement]]:
    """Iterates over a tenant's entitlements, expired ones too."""
    request_type = tenants_pb2.ListEntitlementsRequest
    return listing(request_type, "entitlements", tenant=tenant, limit=page_size)


def delete_entitlement(tenant: str, key: str) -> Call[None]:
    """Takes an entitlement away."""
    request = build(tenants_pb2.DeleteEntitlementRequest, tenant=tenant, key=key)
    return deletion(request)
