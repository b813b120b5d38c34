"""Which passages an embeddings endpoint may be sent now."""

from collections.abc import Sequence

from backstay.shared.directory import Directory
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.store.forgetting import Forgetting
from memory_service.knowledge.versions import COLUMNS, Version

_VERSIONS = f"""
SELECT {COLUMNS}, version.retired, passage.ids FROM (
    SELECT version_id, array_agg(id::text) AS ids FROM memory_service.passages
    WHERE id = ANY($1::uuid[]) GROUP BY version_id
) AS passage, LATERAL (
    SELECT * FROM memory_service.document_versions WHERE id = version_id OFFSET 0
) AS version
"""


async def sendable_passages(
    database: Database,
    keyring: Keyring,
    directory: Directory,
    forgetting: Forgetting,
    ids: Sequence[str],
    outside: bool,
) -> list[str]:
    sendable: list[str] = []
    for row in await database.fetch(_VERSIONS, ids):
        version = Version.of(row, keyring)
        base = (await directory.refresh()).release.knowledge_bases.get(version.base)
        barred = row["retired"] or (outside and (not base or base.classification == "sensitive"))
        if not barred and await forgetting.valid(version.tenant, "", [version], lambda v: v.refs):
            sendable += row["ids"]
    return sendable
