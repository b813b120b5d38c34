"""Documents and their newest versions. Every statement names the tenant and the base.

Whatever changes both locks the document first, and its versions then.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from memory_service.knowledge.versions import COLUMNS, Version, scope_of

_READ = f"""
SELECT {COLUMNS}, last_number, served, created_at
FROM memory_service.documents AS document, LATERAL (
    SELECT * FROM memory_service.document_versions
    WHERE document_id = document.id AND number = newest OFFSET 0
) AS version
WHERE document.tenant = $1 AND document.base = $2 AND
"""
_BY_ID = _READ + "document.id = $3"
_BY_NAME = _READ + "name_digest = $3"
_LIST = _READ + "document.id < $3 ORDER BY document.id DESC LIMIT $4"
_INSERT_VERSION = """
version AS (
    INSERT INTO memory_service.document_versions
        (id, document_id, number, tenant, base, artifact_id, sealed, sealed_text)
    SELECT $1, $2, $3, $4, $5, $6, $7, $8 FROM document
)
SELECT served, created_at FROM document
"""
_ADD = f"""
WITH document AS (
    INSERT INTO memory_service.documents VALUES ($2, $4, $5, $9, $3, $3)
    ON CONFLICT DO NOTHING RETURNING served, created_at
), {_INSERT_VERSION}
"""
# Versions that were still on their way have been overtaken.
_REPLACE = f"""
WITH document AS (
    UPDATE memory_service.documents SET last_number = $3, newest = $3
    WHERE id = $2 AND tenant = $4 AND base = $5 AND last_number + 1 = $3
    RETURNING served, created_at
), overtaken AS (
    UPDATE memory_service.document_versions SET retired = true, due_at = now(), lease = NULL
    FROM document WHERE document_id = $2 AND number IS DISTINCT FROM served AND NOT retired
), {_INSERT_VERSION}
"""


@dataclass(frozen=True)
class Document:
    newest: Version
    last_number: int
    served: int | None
    created_at: datetime


class Catalog:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring

    async def by_id(self, tenant: str, base: str, document_id: str) -> Document | None:
        return next(iter(await self._read(_BY_ID, tenant, base, document_id)), None)

    async def by_name(self, tenant: str, base: str, name: str) -> Document | None:
        digest = self._name_digest(tenant, base, name)
        return next(iter(await self._read(_BY_NAME, tenant, base, digest)), None)

    async def page(self, tenant: str, base: str, before_id: str, limit: int) -> list[Document]:
        return await self._read(_LIST, tenant, base, before_id, limit)

    async def put(self, version: Version, text: bytes | None) -> Document | None:
        """None if another write has taken the name, or the number."""
        arguments: list[Any] = [version.id, version.document_id, version.number, version.tenant]
        arguments += [version.base, version.details.content.artifact_id]
        arguments.append(version.sealed(self._keyring))
        arguments.append(text and self._keyring.seal(text, version.id, "text"))
        if is_new := version.number == 1:
            arguments.append(self._name_digest(version.tenant, version.base, version.details.name))
        row = await self._database.fetch_row(_ADD if is_new else _REPLACE, *arguments)
        return Document(version, version.number, *row) if row else None

    async def _read(self, sql: str, *arguments: Any) -> list[Document]:
        return [
            Document(Version.of(row, self._keyring), *tuple(row)[-3:])
            for row in await self._database.fetch(sql, *arguments)
        ]

    def _name_digest(self, tenant: str, base: str, name: str) -> bytes:
        return self._keyring.digest(f"{scope_of(tenant, base)}\n{name}".encode(), b"document")
