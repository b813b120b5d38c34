"""Actors, tenants, and what they may do."""

from backstay.admin.v1 import (
    actors_pb2,
    tenants_pb2,
)
from gateway.routes.route import Route, rpcs_of

_ACTORS = rpcs_of(actors_pb2)
_TENANTS = rpcs_of(tenants_pb2)

ROUTES = [
    Route(
        "POST",
        "/api/admin/actors",
        _ACTORS["CreateActor"],
        "Make an actor. Their token is shown this once.",
        status=201,
        required=("id",),
        repeatable=False,
    ),
    Route(
        "PATCH",
        "/api/admin/actors/{id}",
        _ACTORS["UpdateActor"],
        "Replace the fields that the body names.",
        body_field="actor",
    ),
    Route("GET", "/api/agent/authority", _ACTORS["GetAuthority"], "Read who the caller is."),
    Route("GET", "/api/admin/actors", _ACTORS["ListActors"], "List actors."),
    Route(
        "GET", "/api/admin/actors/{id}", _ACTORS["GetActor"], "Read an actor.", body_field="actor"
    ),
    Route(
        "POST",
        "/api/admin/actors/{actor_id}/keys",
        _ACTORS["CreateApiKey"],
        "Make an API key. Its token is shown this once.",
        status=201,
        repeatable=False,
    ),
    Route(
        "GET", "/api/admin/actors/{actor_id}/keys", _ACTORS["ListApiKeys"], "List an actor's keys."
    ),
    Route(
        "DELETE",
        "/api/admin/actors/{actor_id}/keys/{key_id}",
        _ACTORS["RevokeApiKey"],
        "Revoke a key.",
        repeatable=False,
    ),
    Route(
        "POST",
        "/api/admin/tenants",
        _TENANTS["CreateTenant"],
        "Make a tenant.",
        status=201,
        required=("id",),
        body_field="tenant",
        repeatable=False,
    ),
    Route("GET", "/api/admin/tenants", _TENANTS["ListTenants"], "List tenants."),
    Route(
        "GET",
        "/api/admin/tenants/{id}",
        _TENANTS["GetTenant"],
        "Read a tenant.",
        body_field="tenant",
    ),
    Route(
        "PATCH",
        "/api/admin/tenants/{id}",
        _TENANTS["UpdateTenant"],
        "Disable or enable a tenant.",
        required=("disabled",),
        body_field="tenant",
    ),
    Route("GET", "/api/admin/tenants/{tenant}/roles", _TENANTS["ListRoles"], "List roles."),
    Route(
        "PUT",
        "/api/admin/tenants/{tenant}/roles/{name}",
        _TENANTS["SetRole"],
        "Define a role of the tenant's own.",
        required=("permissions",),
        body_field="role",
    ),
    Route(
        "DELETE",
        "/api/admin/tenants/{tenant}/roles/{name}",
        _TENANTS["DeleteRole"],
        "Remove a role of the tenant's own.",
        repeatable=False,
    ),
    Route("GET", "/api/admin/features", _TENANTS["ListFeatures"], "List features."),
    Route(
        "PUT",
        "/api/admin/features/{key}",
        _TENANTS["SetFeature"],
        "Switch a feature, for one tenant or for all.",
        required=("enabled",),
        body_field="feature",
    ),
    Route(
        "GET",
        "/api/admin/tenants/{tenant}/entitlements",
        _TENANTS["ListEntitlements"],
        "List a tenant's entitlements.",
    ),
    Route(
        "PUT",
        "/api/admin/tenants/{tenant}/entitlements/{key}",
        _TENANTS["SetEntitlement"],
        "Grant an entitlement.",
        body_field="entitlement",
    ),
    Route(
        "DELETE",
        "/api/admin/tenants/{tenant}/entitlements/{key}",
        _TENANTS["DeleteEntitlement"],
        "Take an entitlement away.",
        repeatable=False,
    ),
]
