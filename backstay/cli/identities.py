"""`backstay actors`, `keys`, `tenants`, `roles`, `features` and `entitlements`."""

import time
from datetime import datetime
from typing import Annotated

import typer

from backstay.cli.remote import AsJson, MeshDir, connected, show

actors = typer.Typer(name="actors", help="Manage who may call.", no_args_is_help=True)
keys = typer.Typer(name="keys", help="Manage an actor's API keys.", no_args_is_help=True)
tenants = typer.Typer(name="tenants", help="Manage tenants.", no_args_is_help=True)
roles = typer.Typer(name="roles", help="Manage a tenant's own roles.", no_args_is_help=True)
features = typer.Typer(name="features", help="Switch features on and off.", no_args_is_help=True)
entitlements = typer.Typer(
    name="entitlements", help="Manage what a tenant is licensed for.", no_args_is_help=True
)
GROUPS = (actors, keys, tenants, roles, features, entitlements)

Names = Annotated[str | None, typer.Option(metavar="A,B", help="With commas between. '' is none.")]
Subject = Annotated[str | None, typer.Option(help="The `sub` of their OIDC tokens. '' is none.")]
OneOrAll = Annotated[str | None, typer.Option(help="Without it, all tenants.")]
Expiry = Annotated[
    datetime | None,
    typer.Option(
        parser=datetime.fromisoformat,
        metavar="TIME",
        help="Such as 2030-01-31 or 2030-01-31T12:00+01:00. UTC unless it says otherwise.",
    ),
]


def _split(names: str | None) -> list[str] | None:
    return None if names is None else names.replace(",", " ").split()


@actors.command("create")
def create_actor(
    actor: str,
    tenant: Annotated[str | None, typer.Option(help="Without it, your own.")] = None,
    roles: Names = None,
    scopes: Names = None,
    oidc_subject: Subject = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Make an actor, and print their first token."""
    with connected(data_dir) as client:
        made = client.create_actor(
            actor,
            tenant=tenant,
            roles=_split(roles) or (),
            scopes=_split(scopes) or (),
            oidc_subject=oidc_subject,
        )
        show(made, as_json=as_json)


@actors.command("list")
def list_actors(tenant: OneOrAll = None, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List actors."""
    with connected(data_dir) as client:
        show(client.list_actors(tenant=tenant, page_size=100), as_json=as_json)


@actors.command("show")
def show_actor(actor: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Print one actor."""
    with connected(data_dir) as client:
        show(client.get_actor(actor), as_json=as_json)


@actors.command("update")
def update_actor(
    actor: str,
    roles: Names = None,
    scopes: Names = None,
    disabled: Annotated[bool | None, typer.Option("--disable/--enable")] = None,
    oidc_subject: Subject = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Replace what the options name, and leave the rest."""
    with connected(data_dir) as client:
        changed = client.update_actor(
            actor,
            roles=_split(roles),
            scopes=_split(scopes),
            disabled=disabled,
            oidc_subject=oidc_subject,
        )
        show(changed, as_json=as_json)


@actors.command("erase")
def erase_actor(
    actor: str,
    wait: Annotated[bool, typer.Option(help="Return only when it is complete.")] = True,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Erase an actor and all that is theirs, for good. Run it again to see the progress."""
    with connected(data_dir) as client:
        erasure = client.erase_actor(actor)
        while wait and not erasure.complete:
            time.sleep(0.25)
            erasure = client.get_invalidation(erasure.invalidation_id)
        columns = "invalidation_id", "source_id", "pending_deliveries", "complete"
        show(erasure, *columns, as_json=as_json)


@keys.command("create")
def create_key(
    actor: str,
    name: str = "",
    expires_at: Expiry = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Give an actor another key, and print its token."""
    with connected(data_dir) as client:
        show(client.create_api_key(actor, name=name, expires_at=expires_at), as_json=as_json)


@keys.command("list")
def list_keys(actor: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List an actor's keys."""
    with connected(data_dir) as client:
        show(client.list_api_keys(actor), as_json=as_json)


@keys.command("revoke")
def revoke_key(actor: str, key_id: str, data_dir: MeshDir = None) -> None:
    """End a key for good."""
    with connected(data_dir) as client:
        client.revoke_api_key(actor, key_id)


@tenants.command("create")
def create_tenant(tenant: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """Make a tenant."""
    with connected(data_dir) as client:
        show(client.create_tenant(tenant), as_json=as_json)


@tenants.command("list")
def list_tenants(data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List tenants."""
    with connected(data_dir) as client:
        show(client.list_tenants(page_size=100), as_json=as_json)


@tenants.command("update")
def update_tenant(
    tenant: str,
    disabled: Annotated[bool, typer.Option("--disable/--enable")],
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Disable a tenant, or enable it again."""
    with connected(data_dir) as client:
        show(client.update_tenant(tenant, disabled=disabled), as_json=as_json)


@roles.command("set")
def set_role(
    tenant: str,
    name: str,
    permissions: list[str],
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Define or replace a role."""
    with connected(data_dir) as client:
        show(client.set_role(tenant, name, permissions), as_json=as_json)


@roles.command("list")
def list_roles(tenant: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List the roles that a tenant's actors can hold."""
    with connected(data_dir) as client:
        show(client.list_roles(tenant), as_json=as_json)


@roles.command("delete")
def delete_role(tenant: str, name: str, data_dir: MeshDir = None) -> None:
    """Remove a role."""
    with connected(data_dir) as client:
        client.delete_role(tenant, name)


@features.command("set")
def set_feature(
    key: str,
    enabled: Annotated[bool, typer.Option("--on/--off")],
    tenant: OneOrAll = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Switch a feature."""
    with connected(data_dir) as client:
        show(client.set_feature(key, enabled=enabled, tenant=tenant), as_json=as_json)


@features.command("list")
def list_features(
    tenant: OneOrAll = None, data_dir: MeshDir = None, as_json: AsJson = False
) -> None:
    """List features."""
    with connected(data_dir) as client:
        show(client.list_features(tenant=tenant), as_json=as_json)


@entitlements.command("set")
def set_entitlement(
    tenant: str,
    key: str,
    expires_at: Expiry = None,
    data_dir: MeshDir = None,
    as_json: AsJson = False,
) -> None:
    """Grant an entitlement, or replace its expiry."""
    with connected(data_dir) as client:
        show(client.set_entitlement(tenant, key, expires_at=expires_at), as_json=as_json)


@entitlements.command("list")
def list_entitlements(tenant: str, data_dir: MeshDir = None, as_json: AsJson = False) -> None:
    """List a tenant's entitlements."""
    with connected(data_dir) as client:
        show(client.list_entitlements(tenant), as_json=as_json)


@entitlements.command("delete")
def delete_entitlement(tenant: str, key: str, data_dir: MeshDir = None) -> None:
    """Take an entitlement away."""
    with connected(data_dir) as client:
        client.delete_entitlement(tenant, key)
