"""ArtifactStoreService.

A part is sealed for its artifact and its index, and the size is sealed in the row. So a part that
is changed, moved or missing fails the read.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from cryptography.exceptions import InvalidTag

from backstay.agent.v1.artifacts_pb2 import Artifact
from backstay.agent.v1.sources_pb2 import Invalidation
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import artifacts_pb2 as messages
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.audit import facts_json
from backstay.shared.directory import Directory
from backstay.shared.guard import DELETE_ARTIFACTS, READ_ARTIFACTS, Guard
from backstay.shared.ids import checked_id, not_found
from backstay.shared.logs import log
from backstay.shared.sources import ARTIFACT
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.store.artifacts import PART_BYTES
from backstay.shared.tasks import repeating, spawn
from session_store.artifacts.attachments import attach, erase_the_unattached
from session_store.artifacts.erasure import (
    DISCARD,
    ERASE,
    LATER,
    LOST_A_SOURCE,
    erase_dependents,
    erase_the_expired,
    note_sources,
)
from session_store.artifacts.links import credential_in, seal_link
from session_store.artifacts.places import Place
from session_store.artifacts.quota import Quota
from session_store.audit.log import AuditLog

_SWEEP_SECONDS = 5

_BEGIN = f"""
INSERT INTO session_store.artifacts (id, tenant, actor_id, remove_at, review_at, expires_at)
VALUES ($1, $2, $3, {LATER}, CASE WHEN $4 THEN {LATER} END, to_timestamp(nullif($5::float8, 0)))
ON CONFLICT (id) DO NOTHING
"""
_KEEP_OPEN = f"""
UPDATE session_store.artifacts SET remove_at = {LATER}
WHERE id = $1 AND sealed IS NULL AND NOT discarded RETURNING id
"""
_FINISH = """
WITH done AS (
    UPDATE session_store.artifacts SET sealed = $2, remove_at = NULL
    WHERE id = $1 AND sealed IS NULL AND NOT discarded RETURNING id
)
"""
_DISCARD = f"{DISCARD} WHERE id = $1 AND NOT discarded RETURNING id"
_SERVED = f"sealed IS NOT NULL AND (expires_at <= now()) IS NOT TRUE AND NOT {LOST_A_SOURCE}"
# IS TRUE keeps the planner off the owners' index.
_READ = f"SELECT sealed FROM session_store.artifacts WHERE id = $1 AND ({_SERVED}) IS TRUE"
_FIND = f"""
SELECT id::text, sealed FROM session_store.artifacts
WHERE actor_id = $1 AND id < $2 AND {_SERVED} ORDER BY artifacts.id DESC LIMIT $3 + 1
"""
# What a replica takes and fails to remove comes up again later.
_TAKE_OVERDUE = f"""
UPDATE session_store.artifacts SET discarded = true, remove_at = {LATER} WHERE id = (
    SELECT id FROM session_store.artifacts WHERE remove_at <= now()
    ORDER BY remove_at LIMIT 1 FOR UPDATE SKIP LOCKED
)
RETURNING id::text
"""
_FORGET = "DELETE FROM session_store.artifacts WHERE id = $1"


class ArtifactStoreServicer:
    def __init__(
        self,
        place: Place | None,
        database: Database,
        keyring: Keyring,
        directory: Directory,
        audit_log: AuditLog,
        quota_bytes: int,
    ) -> None:
        self._quota = Quota(database, quota_bytes)
        self._place = place
        self._database = database
        self._keyring = keyring
        self._directory = directory
        self._audit_log = audit_log

    @asynccontextmanager
    async def running(self) -> AsyncIterator["ArtifactStoreServicer"]:
        async with repeating(self._sweep, pause=_SWEEP_SECONDS):
            yield self

    async def begin_upload(
        self, request: messages.BeginUploadRequest
    ) -> messages.BeginUploadResponse:
        self._require_place()
        artifact_id = checked_id(request.artifact_id, "artifact")
        owner = request.tenant, request.actor_id
        terms = request.attachment, request.expires_at
        await self._database.fetch(_BEGIN, artifact_id, *owner, *terms)
        if request.derived_from:
            await note_sources(self._database, request)
        await self._quota.charge(artifact_id, 0)
        return messages.BeginUploadResponse()

    async def write_part(self, request: messages.WritePartRequest) -> messages.WritePartResponse:
        if not await self._database.fetch(_KEEP_OPEN, request.artifact_id):
            raise _given_up()
        size = request.index * PART_BYTES + len(request.data)
        await self._quota.charge(request.artifact_id, size)
        sealed = self._keyring.seal(request.data, request.artifact_id, f"part {request.index}")
        await self._require_place().write(request.artifact_id, request.index, sealed)
        return messages.WritePartResponse()

    async def finish_upload(
        self, request: messages.FinishUploadRequest
    ) -> messages.FinishUploadResponse:
        artifact, artifact_id = request.artifact, request.artifact.artifact_id
        sealed = self._keyring.seal(artifact.SerializeToString(), artifact_id, "artifact")
        created = _action(artifact.actor_id, "create", artifact, sizeBytes=artifact.size_bytes)
        if not (
            await self._audit_log.fetch(created, _FINISH, artifact_id, sealed)
            or await self._database.fetch(_READ, artifact_id)  # A repeat.
        ):
            raise _given_up()
        return messages.FinishUploadResponse()

    async def discard_upload(
        self, request: messages.DiscardUploadRequest
    ) -> messages.DiscardUploadResponse:
        if await self._database.fetch(_DISCARD, request.artifact_id):
            spawn(self._remove_parts_early(request.artifact_id))
            await self._quota.release(request.artifact_id)
        return messages.DiscardUploadResponse()

    async def open_artifact(
        self, request: messages.OpenArtifactRequest
    ) -> messages.OpenArtifactResponse:
        await self._directory.refresh()
        actor_id, artifact = await self._open(request.opening)
        if request.for_session_id:
            session_id = checked_id(request.for_session_id, "session")
            await attach(self._database, artifact.artifact_id, session_id)
        if request.for_content or actor_id != artifact.actor_id:
            name = "download" if request.for_content else "read"
            by_link = {"byLink": True} if request.opening.HasField("link") else {}
            await self._audit_log.record(_action(actor_id, name, artifact, **by_link))
        return messages.OpenArtifactResponse(artifact=artifact)

    async def read_part(self, request: messages.ReadPartRequest) -> messages.ReadPartResponse:
        artifact_id = checked_id(request.opening.artifact_id, "artifact")
        sealed = await self._require_place().read(artifact_id, request.index)
        # Judged second, so that a part which has just been deleted is not taken for a lost one.
        await self._open(request.opening)
        with suppress(InvalidTag, ValueError):
            data = sealed and self._keyring.open(sealed, artifact_id, f"part {request.index}")
            if data:
                return messages.ReadPartResponse(data=data)
        facts = {"artifact_id": artifact_id, "part": request.index}
        log.error("a part of an artifact is missing or damaged", extra=facts)
        raise BackstayError(Code.INTERNAL, "The artifact's stored bytes are missing or damaged.")

    async def find_artifacts(
        self, request: messages.FindArtifactsRequest
    ) -> messages.FindArtifactsResponse:
        self._require_place()
        rows = await self._database.fetch(_FIND, request.actor_id, request.before_id, request.limit)
        return messages.FindArtifactsResponse(
            artifacts=[self._described(*row) for row in rows[: request.limit]],
            last=len(rows) <= request.limit,
        )

    async def seal_link(self, request: messages.SealLinkRequest) -> messages.SealLinkResponse:
        await self._directory.refresh()
        opening = messages.Opening(artifact_id=request.artifact_id, actor_id=request.actor_id)
        _, artifact = await self._open(opening)
        await self._audit_log.record(_action(request.actor_id, "link", artifact))
        link = seal_link(self._keyring, request.artifact_id, request.link)
        return messages.SealLinkResponse(link=link)

    async def erase_artifact(
        self, request: messages.EraseArtifactRequest
    ) -> messages.EraseArtifactResponse:
        await self._directory.refresh()
        opening = messages.Opening(artifact_id=request.artifact_id, actor_id=request.actor_id)
        _, artifact = await self._open(opening, DELETE_ARTIFACTS)
        deleted = _action(request.actor_id, "delete", artifact)
        if await self._audit_log.fetch(deleted, ERASE, request.artifact_id):
            await self._quota.release(request.artifact_id)
        return messages.EraseArtifactResponse()

    async def erase(self, invalidation: Invalidation) -> None:
        """This part's share of the outbox."""
        if invalidation.kind == ARTIFACT and self._place:
            await self._place.remove(checked_id(invalidation.source_id, "artifact"))
            await self._quota.release(invalidation.source_id)
        await erase_dependents(self._database, invalidation)

    async def _open(
        self, opening: messages.Opening, permission: str = READ_ARTIFACTS
    ) -> tuple[str, Artifact]:
        """The reader's id, and the artifact."""
        self._require_place()
        artifact_id, actor_id = opening.artifact_id, opening.actor_id
        if opening.HasField("link"):
            credential = credential_in(self._keyring, artifact_id, opening.link)
            actor_id = (
                await self._directory.judge(lambda guard: guard.authenticate(credential))
            ).id
        row = await self._database.fetch_row(_READ, checked_id(artifact_id, "artifact"))
        if row is None:
            raise not_found("artifact")
        artifact = self._described(artifact_id, row[0])

        def judge(guard: Guard) -> None:
            guard.require_artifact(actor_id, artifact.tenant, artifact.actor_id, permission)

        await self._directory.judge(judge)
        return actor_id, artifact

    def _described(self, artifact_id: str, sealed: bytes) -> Artifact:
        return Artifact.FromString(self._keyring.open(sealed, artifact_id, "artifact"))

    async def _remove_parts_early(self, artifact_id: str) -> None:
        """The row stays for the sweep, in case this fails or a late write follows it."""
        with suppress(BackstayError):
            await self._require_place().remove(artifact_id)

    async def _sweep(self) -> None:
        await erase_the_unattached(self._database)
        await erase_the_expired(self._database)
        while self._place and (row := await self._database.fetch_row(_TAKE_OVERDUE)):
            await self._place.remove(row[0])
            await self._quota.release(row[0])
            await self._database.fetch(_FORGET, row[0])

    def _require_place(self) -> Place:
        if self._place is None:
            raise BackstayError(
                Code.ARTIFACTS_DISABLED,
                "This installation has no storage for artifacts. Give the session store "
                "BACKSTAY_ARTIFACTS_DIR or BACKSTAY_ARTIFACTS_BUCKET.",
            )
        return self._place


def _action(actor_id: str, verb: str, artifact: Artifact, **facts: object) -> Action:
    return Action(
        tenant=artifact.tenant,
        actor_id=actor_id,
        name=f"artifact.{verb}",
        target=artifact.artifact_id,
        facts_json=facts_json(facts),
    )


def _given_up() -> BackstayError:
    return BackstayError(Code.RUNTIME_UNAVAILABLE, "The upload stalled, and was discarded.")
