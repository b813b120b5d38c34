"""Knowledge bases: the records, and the calls that give them."""

from datetime import datetime
from typing import Literal

from backstay.client.arguments import build
from backstay.client.calls import Call, Page, deletion, field_of, listing
from backstay.client.mirrors import convert, mirrors
from backstay.client.records import ErrorDetail
from backstay.memory.v1 import knowledge_pb2 as messages

DocumentFormat = Literal["text", "markdown", "html", "pdf", "image"]
DocumentStatus = Literal["queued", "reading", "indexing", "ready", "failed", "unknown"]


@mirrors(messages.KnowledgeBase)
class KnowledgeBase:
    key: str
    description: str
    classification: str
    may_search: bool
    may_manage: bool


@mirrors(messages.Document)
class Document:
    """Searches find `served_version`. From `version` on, the fields are the newest version's."""

    document_id: str
    knowledge_base: str
    name: str
    created_at: datetime
    served_version: int | None
    version: int
    status: DocumentStatus
    format: DocumentFormat
    size_bytes: int
    sha256: str
    artifact_id: str | None
    url: str | None
    actor_id: str
    updated_at: datetime
    pages: int | None
    pages_without_text: int | None
    passages: int | None
    passages_indexed: int
    error: ErrorDetail | None


@mirrors(messages.KnowledgeResult)
class KnowledgeResult:
    document_id: str
    version: int
    name: str
    locator: str | None
    url: str | None
    text: str
    score: float
    citation_id: str


def list_knowledge_bases(*, page_size: int | None = None) -> Call[Page[KnowledgeBase]]:
    """Iterates over the bases that the caller may search or manage."""
    return listing(messages.ListKnowledgeBasesRequest, "knowledge_bases", limit=page_size)


def add_document(
    knowledge_base: str,
    name: str | None = None,
    *,
    text: str | None = None,
    artifact_id: str | None = None,
    format: DocumentFormat | None = None,  # noqa: A002 - the API's own word
    encoding: str | None = None,
    url: str | None = None,
    owns_artifact: bool | None = None,
) -> Call[Document]:
    """Submits text or an artifact. `get_document` then shows how its ingestion goes."""
    return Call(build(messages.AddDocumentRequest, **locals()), field_of("document"))


def replace_document(
    knowledge_base: str,
    document_id: str,
    *,
    text: str | None = None,
    artifact_id: str | None = None,
    format: DocumentFormat | None = None,  # noqa: A002
    encoding: str | None = None,
    url: str | None = None,
    owns_artifact: bool | None = None,
) -> Call[Document]:
    """Submits a new version. The old one is served until it is whole."""
    return Call(build(messages.ReplaceDocumentRequest, **locals()), field_of("document"))


def get_document(knowledge_base: str, document_id: str) -> Call[Document]:
    """Reads a document's state and progress."""
    which = {"knowledge_base": knowledge_base, "document_id": document_id}
    return Call(build(messages.GetDocumentRequest, **which), field_of("document"))


def list_documents(knowledge_base: str, *, page_size: int | None = None) -> Call[Page[Document]]:
    """Iterates over a base's documents, newest first."""
    return listing(
        messages.ListDocumentsRequest, "documents", knowledge_base=knowledge_base, limit=page_size
    )


def delete_document(knowledge_base: str, document_id: str) -> Call[None]:
    """Forgets a document, in search and in every conversation that used it."""
    which = {"knowledge_base": knowledge_base, "document_id": document_id}
    request = build(messages.DeleteDocumentRequest, **which)
    return deletion(request)


def search_knowledge(
    knowledge_base: str, query: str, *, limit: int | None = None
) -> Call[list[KnowledgeResult]]:
    """Finds the passages that best answer a query, by default 10."""
    request = build(
        messages.SearchKnowledgeRequest, knowledge_base=knowledge_base, query=query, limit=limit
    )
    return Call(request, lambda response: list(map(convert, response.results)))
