"""The rows of the directory's actors, keys and tenants."""

from datetime import UTC
from typing import Any

import asyncpg
from google.protobuf import json_format

from backstay.admin.v1.actors_pb2 import Actor, ApiKey
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import directory_pb2 as messages
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.guard import DEFAULT_TENANT, FIRST_ADMIN
from backstay.shared.ids import token_hash
from backstay.shared.release import ADMIN_ROLE
from backstay.shared.roster import ADMIN_TOKEN_KEY_ID
from backstay.shared.sources import ACTOR
from backstay.shared.storage.database import Database
from session_store.audit.log import AuditLog
from session_store.forgetting.tombstones import queueing_steps

_PAGE_RECORDS = 1000

_READ = f"""
SELECT revision, release_digest, ARRAY(
    SELECT (actors.revision, id, tenant, roles, scopes, disabled, oidc_subject, erased, sign_ins,
    ARRAY(
        SELECT (token_hash, api_keys.id::text, name, created_at, expires_at)
        FROM session_store.api_keys WHERE actor_id = actors.id
    ))
    FROM session_store.actors
    WHERE actors.revision > $1 ORDER BY actors.revision LIMIT {_PAGE_RECORDS}
), ARRAY(
    SELECT (tenants.revision, (record || jsonb_build_object('invalidatedAt', invalidated_at))::text)
    FROM session_store.tenants
    WHERE tenants.revision > $1 ORDER BY tenants.revision LIMIT {_PAGE_RECORDS}
)
FROM session_store.directory WHERE only_row
"""

# $1 is the revision that a write was judged under, $2 its caller and $3 the tenant concerned.
_NEXT_REVISION = """
next AS (
    UPDATE session_store.directory SET revision = revision + 1
    WHERE only_row AND $1 >= greatest(
        release_revision,
        (SELECT revision FROM session_store.actors WHERE id = $2),
        (SELECT revision FROM session_store.tenants WHERE id = $3),
        (
            SELECT revision FROM session_store.tenants
            WHERE id = (SELECT tenant FROM session_store.actors WHERE id = $2)
        )
    )
    RETURNING revision
)"""
_WRITE_ACTOR = f"""
WITH {_NEXT_REVISION}, done AS (
    INSERT INTO session_store.actors AS stored
        (tenant, id, roles, scopes, disabled, oidc_subject, sign_ins, revision)
    SELECT $3, $4, $5, $6, $7, $8, $15, revision FROM next
    ON CONFLICT (id) DO UPDATE
    SET roles = $5, scopes = $6, disabled = $7, oidc_subject = $8, erased = $14, sign_ins = $15,
        revision = excluded.revision
    WHERE stored.revision <= $1
    RETURNING id
), revoked AS (
    DELETE FROM session_store.api_keys
    WHERE actor_id = (SELECT id FROM done) AND token_hash <> ALL($9::bytea[])
), issued AS (
    INSERT INTO session_store.api_keys (actor_id, token_hash, id, name, created_at, expires_at)
    SELECT * FROM done,
        unnest($9, $10::uuid[], $11::text[], $12::timestamptz[], $13::timestamptz[])
    ON CONFLICT (token_hash) DO NOTHING
)
"""
# Its deliveries wait until no service can still be judging on a copy that lets the actor in.
_ERASE_ACTOR = f"{_WRITE_ACTOR}, " + queueing_steps(
    f"SELECT $3, '{ACTOR}', id, '', '', 'deleted' FROM done", due_at="now() + interval '2 seconds'"
)
_WRITE_TENANT = f"""
WITH {_NEXT_REVISION}, done AS (
    INSERT INTO session_store.tenants AS stored SELECT $3, $4::text::jsonb, revision FROM next
    ON CONFLICT (id) DO UPDATE SET record = excluded.record, revision = excluded.revision
    WHERE stored.revision <= $1
    RETURNING id
)
"""
_SET_ADMIN_TOKEN = f"""
WITH next AS (
    UPDATE session_store.directory SET revision = revision + 1 WHERE only_row RETURNING revision
), admin AS (
    INSERT INTO session_store.actors (id, tenant, roles, revision)
    SELECT '{FIRST_ADMIN}', '{DEFAULT_TENANT}', '{{{ADMIN_ROLE}}}', revision FROM next
    ON CONFLICT (id) DO UPDATE SET revision = excluded.revision
    RETURNING id
), done AS (
    INSERT INTO session_store.api_keys AS stored
    SELECT $1, id, '{ADMIN_TOKEN_KEY_ID}', 'BACKSTAY_ADMIN_TOKEN', now() FROM admin
    ON CONFLICT (actor_id, id) DO UPDATE SET token_hash = $1, created_at = now()
    WHERE stored.token_hash <> $1
    RETURNING id
)
"""


async def set_admin_token(audit_log: AuditLog, token: str) -> None:
    """The first admin's token is whatever the operator has set, so changing it revokes it."""
    setting = Action(tenant=DEFAULT_TENANT, name="admin-token.set", target=FIRST_ADMIN)
    try:
        await audit_log.fetch(setting, _SET_ADMIN_TOKEN, token_hash(token))
    except asyncpg.UniqueViolationError:
        message = "BACKSTAY_ADMIN_TOKEN is another actor's token."
        raise BackstayError(Code.ALREADY_EXISTS, message) from None


async def read_page(database: Database, after_revision: int) -> messages.ReadDirectoryResponse:
    row = await database.fetch_row(_READ, after_revision)
    assert row is not None
    newest, release_digest, actors, tenants = row
    # A full list may have more to come, so the page ends where the first such list does.
    ends = [rows[-1][0] for rows in (actors, tenants) if len(rows) == _PAGE_RECORDS]
    through = min(ends, default=newest)
    return messages.ReadDirectoryResponse(
        revision=through,
        actors=[_actor(*fields) for revision, *fields in actors if revision <= through],
        tenants=[
            json_format.Parse(record, messages.TenantRecord(), ignore_unknown_fields=True)
            for revision, record in tenants
            if revision <= through
        ],
        release_digest=release_digest,
        last=not ends,
    )


def _actor(*fields: Any) -> messages.ActorRecord:
    actor_id, tenant, roles, scopes, disabled, subject, erased, sign_ins, keys = fields
    return messages.ActorRecord(
        actor=Actor(
            id=actor_id,
            tenant=tenant,
            roles=roles,
            scopes=scopes,
            disabled=disabled,
            oidc_subject=subject,
        ),
        erased=erased,
        sign_ins=[
            json_format.Parse(each, messages.SignInRecord(), ignore_unknown_fields=True)
            for each in sign_ins
        ],
        keys=[
            messages.KeyRecord(
                token_hash=hashed,
                key=ApiKey(key_id=key_id, name=name, created_at=created, expires_at=expires),
            )
            for hashed, key_id, name, created, expires in keys
        ],
    )


async def write_actor(audit_log: AuditLog, request: messages.WriteActorRequest) -> None:
    actor, keys = request.record.actor, [each.key for each in request.record.keys]
    try:
        await _write(
            audit_log,
            _ERASE_ACTOR if request.record.erased else _WRITE_ACTOR,
            request,
            *(actor.tenant, actor.id, [*actor.roles], [*actor.scopes], actor.disabled),
            actor.oidc_subject or None,
            [each.token_hash for each in request.record.keys],
            [key.key_id for key in keys],
            [key.name for key in keys],
            [key.created_at.ToDatetime(UTC) for key in keys],
            [
                key.expires_at.ToDatetime(UTC) if key.HasField("expires_at") else None
                for key in keys
            ],
            request.record.erased,
            [json_format.MessageToJson(each, indent=None) for each in request.record.sign_ins],
        )
    except asyncpg.UniqueViolationError:
        raise BackstayError(Code.ALREADY_EXISTS, "Another actor has this OIDC subject.") from None


async def write_tenant(audit_log: AuditLog, request: messages.WriteTenantRequest) -> None:
    record = json_format.MessageToJson(request.record, indent=None)
    await _write(audit_log, _WRITE_TENANT, request, request.record.id, record)


async def _write(
    audit_log: AuditLog,
    statement: str,
    request: messages.WriteActorRequest | messages.WriteTenantRequest,
    *arguments: object,
) -> None:
    action, revision = request.judgement.action, request.judgement.revision
    if not await audit_log.fetch(action, statement, revision, action.actor_id, *arguments):
        raise BackstayError(Code.DIRECTORY_STALE, "The directory has changed.")
