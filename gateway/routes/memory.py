"""Memories, knowledge bases, and forgetting."""

from backstay.agent.v1 import (
    sources_pb2,
)
from backstay.memory.v1 import knowledge_pb2, memories_pb2
from gateway.routes.route import Route, rpcs_of

_BASE = "/api/agent/knowledge-bases/{knowledge_base}"
_DOCUMENT = _BASE + "/documents/{document_id}"

_MEMORIES = rpcs_of(memories_pb2)
_KNOWLEDGE = rpcs_of(knowledge_pb2)
_SOURCES = rpcs_of(sources_pb2)

ROUTES = [
    Route(
        "POST",
        "/api/admin/actors/{id}/erase",
        _SOURCES["EraseActor"],
        "Erase an actor everywhere. A repeat gives the progress.",
        status=202,
        body_field="invalidation",
    ),
    Route(
        "POST",
        "/api/admin/sources/forget",
        _SOURCES["ForgetSource"],
        "Make a module's object invalid, and erase its copies.",
        status=202,
        required=("kind", "source_id"),
        body_field="invalidation",
    ),
    Route(
        "POST",
        "/api/admin/sources/revoke",
        _SOURCES["RevokeSource"],
        "Make a source invalid for one actor.",
        status=202,
        required=("kind", "source_id", "actor_id"),
        body_field="invalidation",
    ),
    Route(
        "POST",
        "/api/admin/sources/restore",
        _SOURCES["RestoreSource"],
        "End a revocation.",
        required=("kind", "source_id", "actor_id"),
    ),
    Route(
        "GET",
        "/api/admin/invalidations/{invalidation_id}",
        _SOURCES["GetInvalidation"],
        "Read an invalidation's progress.",
        body_field="invalidation",
    ),
    Route("GET", "/api/admin/outbox", _SOURCES["GetOutbox"], "Count what is still to be erased."),
    Route(
        "GET",
        "/api/agent/source-uses",
        _SOURCES["ListSourceUses"],
        "List the runs that were given a source.",
        required=("kind", "source_id"),
    ),
    Route(
        "GET",
        "/api/agent/knowledge-bases",
        _KNOWLEDGE["ListKnowledgeBases"],
        "List the knowledge bases that you may search or manage.",
    ),
    Route(
        "POST",
        f"{_BASE}/documents",
        _KNOWLEDGE["AddDocument"],
        "Add text or an artifact, which is then ingested.",
        status=202,
        body_field="document",
    ),
    Route("GET", f"{_BASE}/documents", _KNOWLEDGE["ListDocuments"], "List a base's documents."),
    Route(
        "GET",
        _DOCUMENT,
        _KNOWLEDGE["GetDocument"],
        "Read a document's state and progress.",
        body_field="document",
    ),
    Route(
        "PUT",
        _DOCUMENT,
        _KNOWLEDGE["ReplaceDocument"],
        "Replace a document. The old version is served until the new one is whole.",
        status=202,
        body_field="document",
    ),
    Route(
        "DELETE", _DOCUMENT, _KNOWLEDGE["DeleteDocument"], "Forget a document.", repeatable=False
    ),
    Route(
        "POST",
        f"{_BASE}/search",
        _KNOWLEDGE["SearchKnowledge"],
        "Search a knowledge base.",
        required=("query",),
    ),
    Route(
        "POST",
        "/api/agent/memories",
        _MEMORIES["CreateMemory"],
        "Store a memory.",
        status=201,
        required=("kind", "text"),
    ),
    Route("GET", "/api/agent/memories", _MEMORIES["ListMemories"], "List your memories."),
    Route(
        "POST",
        "/api/agent/memories/search",
        _MEMORIES["SearchMemories"],
        "Search your memories.",
        required=("query",),
    ),
    Route(
        "GET",
        "/api/agent/memories/{memory_id}",
        _MEMORIES["GetMemory"],
        "Read a memory.",
        body_field="memory",
    ),
    Route(
        "DELETE",
        "/api/agent/memories/{memory_id}",
        _MEMORIES["DeleteMemory"],
        "Erase a memory.",
        repeatable=False,
    ),
]
