"""DirectoryService: the actors and the current release."""

import asyncpg

from backstay.admin.v1.actors_pb2 import Actor
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import directory_pb2 as messages
from backstay.shared.guard import DEFAULT_TENANT, FIRST_ADMIN
from backstay.shared.ids import not_found, token_hash
from backstay.shared.release import ADMIN_ROLE
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.log import AuditLog

_PAGE_ACTORS = 2000

_READ = f"""
SELECT revision, release_digest, ARRAY(
    SELECT (id, tenant, roles, token_hash, actors.revision) FROM session_store.actors
    WHERE actors.revision > $1 ORDER BY actors.revision LIMIT {_PAGE_ACTORS}
)
FROM session_store.directory WHERE only_row
"""

_NEXT_REVISION = """
WITH next AS (
    UPDATE session_store.directory SET revision = revision + 1 WHERE only_row RETURNING revision
)
"""
_ADD_ACTOR = f"""{_NEXT_REVISION}
INSERT INTO session_store.actors AS stored SELECT $1, $2, $3, $4, revision FROM next
ON CONFLICT (id) DO UPDATE SET token_hash = $4, revision = excluded.revision
WHERE stored.token_hash = $4 OR $5
RETURNING id
"""
_SET_ROLES = f"""{_NEXT_REVISION}, done AS (
    UPDATE session_store.actors SET roles = $2, revision = next.revision FROM next WHERE id = $1
    RETURNING id
)
"""

_PUBLISH = """
WITH stored AS (
    INSERT INTO session_store.releases VALUES ($1, $2) ON CONFLICT (digest) DO NOTHING
)
UPDATE session_store.directory
SET revision = revision + 1, release_revision = revision + 1, release_digest = $1
WHERE only_row AND release_digest IS DISTINCT FROM $1
"""
_READ_RELEASE = "SELECT sealed FROM session_store.releases WHERE digest = $1"


class DirectoryServicer:
    def __init__(self, database: Database, keyring: Keyring, audit_log: AuditLog) -> None:
        self._audit_log = audit_log
        self._database = database
        self._keyring = keyring

    async def set_admin_token(self, token: str) -> None:
        """The first admin's token is whatever the operator has set, so changing it revokes it."""
        admin = (FIRST_ADMIN, DEFAULT_TENANT, [ADMIN_ROLE], token_hash(token))
        try:
            await self._database.fetch(_ADD_ACTOR, *admin, True)
        except asyncpg.UniqueViolationError:
            message = "BACKSTAY_ADMIN_TOKEN is another actor's token."
            raise BackstayError(Code.ALREADY_EXISTS, message) from None

    async def read_directory(
        self, request: messages.ReadDirectoryRequest
    ) -> messages.ReadDirectoryResponse:
        row = await self._database.fetch_row(_READ, request.after_revision)
        assert row is not None
        revision, release_digest, actors = row
        last = len(actors) < _PAGE_ACTORS
        return messages.ReadDirectoryResponse(
            revision=revision if last else actors[-1][-1],
            actors=[
                messages.ActorRecord(
                    actor=Actor(id=actor_id, tenant=tenant, roles=roles), token_hash=hashed
                )
                for actor_id, tenant, roles, hashed, _ in actors
            ],
            release_digest=release_digest,
            last=last,
        )

    async def add_actor(self, request: messages.AddActorRequest) -> messages.AddActorResponse:
        actor = request.record.actor
        fields = (actor.id, actor.tenant, [*actor.roles], request.record.token_hash)
        if not await self._database.fetch(_ADD_ACTOR, *fields, False):
            raise BackstayError(Code.ALREADY_EXISTS, f"The actor id {actor.id!r} is taken.")
        return messages.AddActorResponse()

    async def set_roles(self, request: messages.SetRolesRequest) -> messages.SetRolesResponse:
        fields = (request.actor_id, [*request.roles])
        if not await self._audit_log.fetch(request.action, _SET_ROLES, *fields):
            raise not_found("actor")
        return messages.SetRolesResponse()

    async def publish_release(
        self, request: messages.PublishReleaseRequest
    ) -> messages.PublishReleaseResponse:
        digest = self._keyring.digest(request.release_json).hex()
        sealed = self._keyring.seal(request.release_json, digest, "release")
        await self._database.fetch(_PUBLISH, digest, sealed)
        return messages.PublishReleaseResponse()

    async def read_release(
        self, request: messages.ReadReleaseRequest
    ) -> messages.ReadReleaseResponse:
        row = await self._database.fetch_row(_READ_RELEASE, request.digest)
        if row is None:
            raise not_found("release")
        release_json = self._keyring.open(row[0], request.digest, "release")
        return messages.ReadReleaseResponse(release_json=release_json)
