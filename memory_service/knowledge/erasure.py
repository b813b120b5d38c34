"""Removes versions, once their tombstones stand. Any step may be repeated, by several at once."""

from backstay.agent.v1.sources_pb2 import INVALIDATION_REASON_SUPERSEDED, Invalidation
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import EraseArtifactRequest
from backstay.internal.store.v1.artifacts_pb2_grpc import ArtifactStoreServiceStub
from backstay.shared.ids import is_id
from backstay.shared.rpc.channel import Peer
from backstay.shared.sources import ARTIFACT, DOCUMENT
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.store.forgetting import Forgetting
from memory_service.knowledge.scans import Scans
from memory_service.knowledge.versions import COLUMNS, Version
from memory_service.search import Index

_VERSIONS = f"SELECT {COLUMNS} FROM memory_service.document_versions AS version WHERE "
_BY_KIND = {
    DOCUMENT: _VERSIONS + "document_id = $1 AND tenant = $2 ORDER BY number",
    ARTIFACT: _VERSIONS + "artifact_id = $1 AND tenant = $2",
}
_SUPERSEDED = _VERSIONS + "document_id = $1 AND superseded"
_RETIRED = "retired = true, due_at = now(), lease = NULL"
_REMOVE_DOCUMENT = f"""
WITH document AS (DELETE FROM memory_service.documents WHERE id = $1 RETURNING id)
UPDATE memory_service.document_versions SET {_RETIRED} FROM document WHERE document_id = $1
"""
# A document falls back on its other version, and goes with its last.
_WITHDRAW = f"""
WITH document AS (
    SELECT newest = $2 AND coalesce(served, $2) = $2 AS is_last
    FROM memory_service.documents WHERE id = $1 FOR UPDATE
), gone AS (
    DELETE FROM memory_service.documents WHERE id = $1 AND (SELECT is_last FROM document)
), kept AS (
    UPDATE memory_service.documents
    SET served = nullif(served, $2), newest = coalesce(nullif(newest, $2), served)
    WHERE id = $1 AND NOT (SELECT is_last FROM document)
)
UPDATE memory_service.document_versions SET {_RETIRED}
WHERE document_id = $1 AND number = $2 AND NOT retired AND (SELECT count(*) >= 0 FROM document)
"""
_REMOVE_PASSAGES = """
WITH removed AS (
    DELETE FROM memory_service.passages WHERE id = ANY(ARRAY(
        SELECT id FROM memory_service.passages WHERE version_id = $1 AND (
            SELECT retired OR lease = $2 FROM memory_service.document_versions WHERE id = $1
        )
        ORDER BY position LIMIT 100 FOR UPDATE
    )) RETURNING id
), {index}
SELECT id FROM removed LIMIT 1
"""
_REMOVE_VERSION = "DELETE FROM memory_service.document_versions WHERE id = $1"
_IN_USE = "SELECT id FROM memory_service.document_versions WHERE artifact_id = $1 AND NOT retired"


class Erasure:
    def __init__(
        self, database: Database, keyring: Keyring, index: Index, store: Peer, scans: Scans
    ) -> None:
        self._scans = scans
        self._database = database
        self._keyring = keyring
        self._index = index
        self._store = store
        self._artifacts = ArtifactStoreServiceStub(store.channel)
        self._forgetting = Forgetting(store)

    async def deliver(self, invalidation: Invalidation) -> None:
        """The outbox's eraser."""
        sql, source_id = _BY_KIND.get(invalidation.kind), invalidation.source_id
        if not sql or invalidation.actor_id or not is_id(source_id):
            return
        for row in await self._database.fetch(sql, source_id, invalidation.tenant):
            version = Version.of(row, self._keyring)
            if invalidation.kind == ARTIFACT or invalidation.version in ("", version.ref.version):
                await self.erase_version(version)

    async def remove_document(self, document_id: str) -> None:
        """Its versions are left to be erased in the background."""
        await self._database.fetch(_REMOVE_DOCUMENT, document_id)

    async def withdraw(self, version: Version) -> None:
        await self._database.fetch(_WITHDRAW, version.document_id, version.number)

    async def erase_superseded(self, document_id: str) -> None:
        for row in await self._database.fetch(_SUPERSEDED, document_id):
            await self.erase_version(Version.of(row, self._keyring))

    async def erase_version(self, version: Version) -> None:
        if version.superseded:
            reason = INVALIDATION_REASON_SUPERSEDED
            await self._forgetting.invalidate(version.tenant, [version.ref], reason)
        await self.withdraw(version)
        await self._scans.discard(version)
        await self.erase_passages(version.id)
        if version.details.content.owns_artifact:
            await self._erase_artifact(version)
        await self._database.fetch(_REMOVE_VERSION, version.id)

    async def erase_passages(self, version_id: str, lease: str | None = None) -> None:
        """Of a version that is retired, or held under this lease."""
        while await self._index.remove(_REMOVE_PASSAGES, version_id, lease):
            pass

    async def _erase_artifact(self, version: Version) -> None:
        """Unless another version came from it, which that would forget."""
        artifact_id = version.details.content.artifact_id or ""
        if await self._database.fetch(_IN_USE, artifact_id):
            return
        request = EraseArtifactRequest(artifact_id=artifact_id, actor_id=version.details.actor_id)
        try:
            await self._store.call(self._artifacts.EraseArtifact, request, repeatable=True)
        except BackstayError as error:
            if error.code not in (Code.NOT_FOUND, Code.ARTIFACTS_DISABLED):
                raise
