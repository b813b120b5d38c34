"""KnowledgeService. Each call is judged on a fresh directory, and within the caller's tenant."""

import time
from typing import Any, Literal

from google.protobuf.timestamp import from_microseconds
from msgspec.structs import replace

from backstay.agent.v1.artifacts_pb2 import Artifact
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.artifacts_pb2 import Opening
from backstay.internal.store.v1.log_pb2 import SourceRef
from backstay.memory.v1 import knowledge_pb2 as messages
from backstay.shared.audit import Auditor, action
from backstay.shared.directory import Directory
from backstay.shared.guard import Actor
from backstay.shared.ids import checked_id, new_id, not_found
from backstay.shared.limits import MAX_QUERY_BYTES
from backstay.shared.paging import checked_cursor, checked_limit, page_of
from backstay.shared.release import KnowledgeBase
from backstay.shared.rpc.channel import Peer
from backstay.shared.sources import DOCUMENT
from backstay.shared.store.artifacts import ArtifactReader
from backstay.shared.store.forgetting import Forgetting
from backstay.statuses import to_message
from memory_service.knowledge.catalog import Catalog, Document
from memory_service.knowledge.erasure import Erasure
from memory_service.knowledge.jobs import Jobs
from memory_service.knowledge.retrieval import Retrieval
from memory_service.knowledge.submissions import Submission, checked_name, content_of
from memory_service.knowledge.versions import Content, Details, Version


class KnowledgeServicer:
    def __init__(
        self,
        directory: Directory,
        store: Peer,
        catalog: Catalog,
        jobs: Jobs,
        erasure: Erasure,
        retrieval: Retrieval,
    ) -> None:
        self.erasure = erasure
        self.retrieval = retrieval
        self._directory = directory
        self._catalog = catalog
        self._jobs = jobs
        self._artifacts = ArtifactReader(store)
        self._forgetting = Forgetting(store)
        self._auditor = Auditor(store)

    async def list_knowledge_bases(
        self, request: messages.ListKnowledgeBasesRequest, caller: Actor
    ) -> messages.ListKnowledgeBasesResponse:
        guard = await self._directory.refresh()
        described = (
            messages.KnowledgeBase(
                key=base.key,
                description=base.description,
                classification=base.classification,
                may_search=guard.allows_use(caller.id, base),
                may_manage=guard.allows_use(caller.id, _to_manage(base)),
            )
            for base in guard.release.knowledge_bases.values()
        )
        bases = {each.key: each for each in described if each.may_search or each.may_manage}
        keys, cursor = page_of(sorted(bases), request)
        return messages.ListKnowledgeBasesResponse(
            knowledge_bases=[bases[key] for key in keys], next_cursor=cursor
        )

    async def add_document(
        self, request: messages.AddDocumentRequest, caller: Actor
    ) -> messages.AddDocumentResponse:
        base = await self._base(caller, request.knowledge_base, "manage")
        artifact = await self._artifact(request, caller)
        name = checked_name(request.name or (artifact.file_name if artifact else ""))
        content = content_of(request, name, artifact, caller.id)
        while True:
            document = await self._catalog.by_name(caller.tenant, base.key, name)
            if document is None:
                document = await self._put(caller, base, name, content, request, None)
            elif not await self._valid(caller.tenant, "", [document]):
                await self.erasure.withdraw(document.newest)  # Ahead of the outbox.
                continue
            elif document.newest.details.content != content:
                message = f"The document {document.newest.document_id} has that name. Replace it."
                raise BackstayError(Code.ALREADY_EXISTS, message)
            if document:
                return messages.AddDocumentResponse(document=_described(document))

    async def replace_document(
        self, request: messages.ReplaceDocumentRequest, caller: Actor
    ) -> messages.ReplaceDocumentResponse:
        base = await self._base(caller, request.knowledge_base, "manage")
        while True:
            old = await self._document(caller, base, request.document_id)
            details, artifact = old.newest.details, await self._artifact(request, caller)
            content = content_of(request, details.name, artifact, caller.id)
            if details.content == content and details.status != "failed":
                return messages.ReplaceDocumentResponse(document=_described(old))
            if document := await self._put(caller, base, details.name, content, request, old):
                return messages.ReplaceDocumentResponse(document=_described(document))

    async def get_document(
        self, request: messages.GetDocumentRequest, caller: Actor
    ) -> messages.GetDocumentResponse:
        base = await self._base(caller, request.knowledge_base, "either")
        document = await self._document(caller, base, request.document_id)
        return messages.GetDocumentResponse(document=_described(document))

    async def list_documents(
        self, request: messages.ListDocumentsRequest, caller: Actor
    ) -> messages.ListDocumentsResponse:
        limit, cursor = checked_limit(request, default=50), checked_cursor(request)
        base = await self._base(caller, request.knowledge_base, "either")
        found = await self._catalog.page(caller.tenant, base.key, cursor, limit + 1)
        return messages.ListDocumentsResponse(
            documents=map(_described, await self._valid(caller.tenant, caller.id, found[:limit])),
            next_cursor=found[limit - 1].newest.document_id if len(found) > limit else None,
        )

    async def delete_document(
        self, request: messages.DeleteDocumentRequest, caller: Actor
    ) -> messages.DeleteDocumentResponse:
        base = await self._base(caller, request.knowledge_base, "manage")
        document_id = checked_id(request.document_id, "document")
        if not await self._catalog.by_id(caller.tenant, base.key, document_id):
            raise not_found("document")
        deleted = action(caller, "document.delete", document_id, knowledgeBase=base.key)
        source = SourceRef(kind=DOCUMENT, id=document_id)
        (invalidation_id,) = await self._forgetting.invalidate(
            caller.tenant, [source], action=deleted
        )
        await self.erasure.remove_document(document_id)
        self._jobs.wake()
        return messages.DeleteDocumentResponse(invalidation_id=invalidation_id)

    async def search_knowledge(
        self, request: messages.SearchKnowledgeRequest, caller: Actor
    ) -> messages.SearchKnowledgeResponse:
        limit = checked_limit(request, default=10)
        if len(request.query.encode()) > MAX_QUERY_BYTES:
            message = f"The query is over {MAX_QUERY_BYTES:,} bytes."
            raise BackstayError(Code.PAYLOAD_TOO_LARGE, message)
        if not request.query.strip():
            raise BackstayError(Code.INVALID_INPUT, "The query is blank.")
        base = await self._base(caller, request.knowledge_base, "search")
        results = [
            messages.KnowledgeResult(
                document_id=found.version.document_id,
                version=found.version.number,
                name=found.citation.title,
                locator=found.citation.locator or None,
                url=found.citation.url or None,
                text=found.text,
                score=found.score,
                citation_id=found.citation.id,
            )
            for found in await self.retrieval.search(caller, [base], request.query, limit)
        ]
        return messages.SearchKnowledgeResponse(results=results)

    async def _base(
        self, caller: Actor, key: str, need: Literal["search", "manage", "either"]
    ) -> KnowledgeBase:
        guard = await self._directory.confirm(caller)
        guard.require_release()
        if (base := guard.release.knowledge_bases.get(key)) is None:
            raise not_found("knowledge base")
        manages = need == "either" and guard.allows(caller.id, base.manage_permission)
        guard.require_use(caller.id, _to_manage(base) if manages or need == "manage" else base)
        return base

    async def _artifact(self, request: Submission, caller: Actor) -> Artifact | None:
        if not request.HasField("artifact_id"):
            return None
        artifact_id = checked_id(request.artifact_id, "artifact")
        return await self._artifacts.open(Opening(artifact_id=artifact_id, actor_id=caller.id))

    async def _document(self, caller: Actor, base: KnowledgeBase, document_id: str) -> Document:
        checked_id(document_id, "document")
        document = await self._catalog.by_id(caller.tenant, base.key, document_id)
        if not (document and await self._valid(caller.tenant, caller.id, [document])):
            raise not_found("document")
        return document

    async def _valid(self, tenant: str, actor_id: str, found: list[Document]) -> list[Document]:
        return await self._forgetting.valid(tenant, actor_id, found, lambda each: each.newest.refs)

    async def _put(
        self,
        caller: Actor,
        base: KnowledgeBase,
        name: str,
        content: Content,
        request: Submission,
        old: Document | None,
    ) -> Document | None:
        """None if another write came first. The record precedes it, so that none goes without."""
        details = Details(name=name, content=content, actor_id=caller.id, submitted_at=time.time())
        document_id = old.newest.document_id if old else new_id()
        number = old.last_number + 1 if old else 1
        version = Version(new_id(), document_id, number, caller.tenant, base.key, details)
        facts: dict[str, Any] = {
            "knowledgeBase": base.key,
            "version": number,
            "sizeBytes": content.size_bytes,
        }
        verb = "replace" if old else "add"
        await self._auditor.record(action(caller, f"document.{verb}", document_id, **facts))
        stored = await self._catalog.put(version, request.text.encode() if content.inline else None)
        self._jobs.wake()
        return stored


def _to_manage(base: KnowledgeBase) -> KnowledgeBase:
    return replace(base, permission=base.manage_permission)


def _described(document: Document) -> messages.Document:
    version = document.newest
    details, content = version.details, version.details.content
    return messages.Document(
        document_id=version.document_id,
        knowledge_base=version.base,
        name=details.name,
        created_at=from_microseconds(round(document.created_at.timestamp() * 1e6)),
        served_version=document.served,
        version=version.number,
        status=messages.DocumentStatus.Value(f"DOCUMENT_STATUS_{details.status.upper()}"),
        format=messages.DocumentFormat.Value(f"DOCUMENT_FORMAT_{content.format.upper()}"),
        size_bytes=content.size_bytes,
        sha256=content.sha256,
        artifact_id=content.artifact_id,
        url=content.url,
        actor_id=details.actor_id,
        updated_at=from_microseconds(round(details.submitted_at * 1e6)),
        pages=details.pages,
        pages_without_text=details.pages_without_text,
        passages=details.passages,
        passages_indexed=version.passages_indexed,
        error=to_message(BackstayError(*details.error)) if details.error else None,
    )
