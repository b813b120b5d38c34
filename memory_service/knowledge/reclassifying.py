"""When a base is made sensitive, so are the passages that it already holds."""

from backstay.shared.directory import Directory
from backstay.shared.storage.database import Database
from memory_service.search import Index

_BATCH = 500

# One that is being ingested comes up once it has ended.
_UNMARKED = """
SELECT id FROM memory_service.document_versions
WHERE base = $1 AND NOT marked_sensitive AND due_at IS NULL LIMIT 1
"""
_PASSAGES = f"""
SELECT id::text FROM memory_service.passages
WHERE version_id = $1 AND position >= $2 ORDER BY position LIMIT {_BATCH}
"""
_MARK = "UPDATE memory_service.document_versions SET marked_sensitive = true WHERE id = $1"


async def mark_sensitive(database: Database, directory: Directory, index: Index) -> None:
    """Or a later change of embedding model could send them to a public endpoint."""
    bases = await directory.judge(lambda guard: guard.release.knowledge_bases)
    for key in (key for key, base in bases.items() if base.classification == "sensitive"):
        while version := await database.fetch_row(_UNMARKED, key):
            start = 0
            while rows := await database.fetch(_PASSAGES, version[0], start):
                await index.mark_sensitive([row[0] for row in rows])
                start += _BATCH
            await database.fetch(_MARK, version[0])
