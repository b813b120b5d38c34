"""From a submitted version to a served one. Any step may be repeated, on any replica.

A resumed job reads the file again, and indexes only the passages that are missing.
"""

import asyncio
from contextlib import aclosing
from functools import partial
from hashlib import sha256
from pathlib import PurePosixPath

import msgspec

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import Opening
from backstay.shared import metrics
from backstay.shared.directory import Directory
from backstay.shared.extraction.chunks import Chunk, chunks_of
from backstay.shared.extraction.isolation import read_pages
from backstay.shared.extraction.pages import (
    Page,
    Section,
    format_of,
    over_limit,
    unreadable,
    unwrapped,
)
from backstay.shared.ids import new_id
from backstay.shared.limits import MAX_DOCUMENT_BYTES, MAX_DOCUMENT_PASSAGES
from backstay.shared.rpc.channel import Peer
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.store.artifacts import ArtifactReader
from backstay.shared.store.forgetting import Forgetting
from backstay.shared.tasks import is_outage, patiently
from memory_service.knowledge.erasure import Erasure
from memory_service.knowledge.scans import NotYet, Scans
from memory_service.knowledge.versions import Placing, Version, scope_of
from memory_service.search import Entry, Index

_BATCH = 32
_MOST_STALLS = 5

_TEXT = "SELECT sealed_text FROM memory_service.document_versions WHERE id = $1 AND lease = $2"
_NOTE = """
UPDATE memory_service.document_versions SET sealed = $3, passages_indexed = $4
WHERE id = $1 AND lease = $2 RETURNING id
"""
_END = """
UPDATE memory_service.document_versions
SET sealed = $3, passages_indexed = $4, sealed_text = NULL, due_at = NULL, lease = NULL
WHERE id = $1 AND lease = $2 RETURNING id
"""
_POSTPONE = """
UPDATE memory_service.document_versions
SET due_at = now() + make_interval(secs => $3), lease = NULL, stalls = 0
WHERE id = $1 AND lease = $2
"""
_ADD = """
WITH held AS (
    UPDATE memory_service.document_versions SET passages_indexed = $3, stalls = 0
    WHERE id = $1 AND lease = $2 RETURNING id
), added AS (
    INSERT INTO memory_service.passages
    SELECT given.id, held.id, position, sealed
    FROM held, unnest($4::uuid[], $5::int[], $6::bytea[]) AS given (id, position, sealed)
    ON CONFLICT DO NOTHING RETURNING id
), {index}
SELECT id FROM held
"""
_SERVE = """
WITH document AS (
    UPDATE memory_service.documents SET served = $2 WHERE id = $1 AND $2 IN (newest, served)
    RETURNING id
), replaced AS (
    UPDATE memory_service.document_versions
    SET retired = true, superseded = true, due_at = now(), lease = NULL
    FROM document WHERE document_id = $1 AND number < $2 AND NOT retired
)
SELECT id FROM document
"""


class _Overtaken(Exception):
    """Another replica holds the job, or the version has been retired."""


class Ingestion:
    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        directory: Directory,
        index: Index,
        store: Peer,
        erasure: Erasure,
        scans: Scans,
    ) -> None:
        self._database = database
        self._keyring = keyring
        self._directory = directory
        self._index = index
        self._artifacts = ArtifactReader(store)
        self._forgetting = Forgetting(store)
        self._erasure = erasure
        self._scans = scans

    async def ingest(self, version: Version, lease: str) -> None:
        details = version.details
        try:
            try:
                if version.passages_indexed != details.passages:
                    await self._make_whole(version, lease)
            except BackstayError as error:
                if is_outage(error):
                    raise
                details.status, details.error = "failed", (error.code, error.message)
                await self._start_over(version, lease)
            await self._scans.discard(version)
            if await patiently(partial(self._is_unwanted, version)):
                await self._erasure.erase_version(version)
                return
            if not details.error:
                await patiently(partial(self._erasure.erase_superseded, version.document_id))
                details.status = "ready"
            await self._note(version, lease, _END)
            metrics.DOCUMENTS.labels(details.status).inc()
        except NotYet as wait:
            await self._database.fetch(_POSTPONE, version.id, lease, wait.seconds)
        except _Overtaken:
            pass

    async def _make_whole(self, version: Version, lease: str) -> None:
        details = version.details
        if version.stalls > _MOST_STALLS:
            message = f"Its ingestion was cut short {_MOST_STALLS} times in a row."
            raise BackstayError(Code.INTERNAL, message)
        recognised = await self._scans.texts(version)
        details.status, details.error = "reading", None
        await self._note(version, lease)
        chunks = await self._chunks(version, await self._pages(version, lease, recognised))
        digest = sha256(msgspec.json.encode(chunks)).hexdigest()
        if version.passages_indexed and digest != details.passages_digest:
            await self._start_over(version, lease)  # A newer parser cuts it differently.
        details.status, details.passages, details.passages_digest = "indexing", len(chunks), digest
        await self._note(version, lease)
        for start in range(version.passages_indexed, len(chunks), _BATCH):
            await patiently(partial(self._add, version, lease, chunks[start : start + _BATCH]))

    async def _content(self, version: Version, lease: str) -> bytes:
        details = version.details
        if details.content.inline:
            if not (row := await self._database.fetch_row(_TEXT, version.id, lease)):
                raise _Overtaken
            return self._keyring.open(row[0], version.id, "text")
        opening = Opening(artifact_id=details.content.artifact_id or "", actor_id=details.actor_id)
        return await self._artifacts.read(opening, MAX_DOCUMENT_BYTES)

    async def _pages(
        self, version: Version, lease: str, recognised: list[str] | None
    ) -> list[Page]:
        details = version.details
        if details.content.format == "image":
            pages = [Page([], n, scanned=True) for n, _ in enumerate(recognised or [""], 1)]
        else:
            content = await patiently(partial(self._content, version, lease))
            reading = read_pages(content, details.content.format, details.content.encoding)
            async with aclosing(reading):
                pages = [page async for page in reading]
        scanned = [page.number for page in pages if page.scanned and page.number]
        if scanned and recognised is None and not await self._scans.why_not(version):
            details.scan_run_id = new_id()
            await self._note(version, lease)
            await self._scans.start(version, scanned if details.content.format == "pdf" else [])
            raise NotYet
        for number, text in zip(scanned, recognised or (), strict=False):
            pages[number - 1] = Page([Section(unwrapped(text))] if text.strip() else [], number)
        return pages

    async def _chunks(self, version: Version, pages: list[Page]) -> list[Chunk]:
        details, chunks = version.details, list[Chunk]()
        for page in pages:
            for chunk in chunks_of(page):
                chunks.append(chunk)
                if len(chunks) > MAX_DOCUMENT_PASSAGES:
                    most = f"{MAX_DOCUMENT_PASSAGES:,} passages"
                    raise over_limit(f"The document comes to over {most}. Split it.")
                if len(chunks) % _BATCH == 0:
                    await asyncio.sleep(0)
        if pages and pages[0].number:
            details.pages = len(pages)
            details.pages_without_text = sum(not page.sections for page in pages)
        if chunks:
            return chunks
        if details.pages and (mend := await self._scans.why_not(version)):
            raise unreadable(f"The document has no text, and is probably a scan. {mend}")
        raise unreadable("The document has no text.")

    async def _add(self, version: Version, lease: str, chunks: list[Chunk]) -> None:
        name, start = version.details.name, version.passages_indexed
        title = PurePosixPath(name).stem if format_of(name) else name
        scope, entries, placings = scope_of(version.tenant, version.base), [], []
        base = await self._directory.judge(
            lambda now: now.release.knowledge_bases.get(version.base)
        )
        sensitive = not base or base.classification == "sensitive"
        for position, chunk in enumerate(chunks, start):
            # A passage often leaves its subject to the title and the headings.
            above = " > ".join((title, *chunk.headings)) + "\n"
            text = above + chunk.text
            entry = Entry(new_id(), scope, version.tenant, text, version.id, position, sensitive)
            placing = msgspec.json.encode(Placing(chunk.locator, len(above)))
            entries.append(entry)
            placings.append(self._keyring.seal(placing, entry.id, "passage"))
        end = start + len(chunks)
        columns = [each.id for each in entries], list(range(start, end)), placings
        if not await self._index.add(_ADD, version.id, lease, end, *columns, entries=entries):
            raise _Overtaken
        version.passages_indexed = end

    async def _is_unwanted(self, version: Version) -> bool:
        """Serves it otherwise. A deletion may have been delivered before its row was written."""
        if not await self._forgetting.valid(version.tenant, "", [version], lambda one: one.refs):
            return True
        if version.details.error:
            return False
        return not await self._database.fetch(_SERVE, version.document_id, version.number)

    async def _start_over(self, version: Version, lease: str) -> None:
        """If this is cut short, the missing digest tells the next holder to do it again."""
        version.details.passages, version.details.passages_digest = None, ""
        await self._note(version, lease)
        await patiently(partial(self._erasure.erase_passages, version.id, lease))
        version.passages_indexed = 0

    async def _note(self, version: Version, lease: str, sql: str = _NOTE) -> None:
        state = version.sealed(self._keyring), version.passages_indexed
        if not await patiently(partial(self._database.fetch, sql, version.id, lease, *state)):
            raise _Overtaken
