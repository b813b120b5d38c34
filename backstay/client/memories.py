"""Memories: the records, and the calls that give them."""

from datetime import datetime
from operator import attrgetter
from typing import Literal

from backstay.client.arguments import build
from backstay.client.calls import Call, Page, deletion, field_of, listing
from backstay.client.mirrors import convert, mirrors
from backstay.memory.v1 import memories_pb2

MemoryKind = Literal[
    "user-preference", "working-context", "session-summary", "case-candidate", "verified-fact"
]


@mirrors(memories_pb2.MemorySource)
class MemorySource:
    kind: str
    id: str
    version: str | None


@mirrors(memories_pb2.Memory)
class Memory:
    """To forget any of its `sources` is to forget it."""

    memory_id: str
    kind: MemoryKind | Literal["unknown"]
    text: str
    created_at: datetime
    scope: Literal["actor", "session", "case", "unknown"]
    session_id: str | None
    case_id: str | None
    sensitive: bool
    expires_at: datetime | None
    review: Literal["pending", "rejected", "unknown"] | None
    module: str | None
    run_id: str | None
    sources: tuple[MemorySource, ...]


@mirrors(memories_pb2.SearchResult)
class SearchResult:
    """A higher score is better. Scores compare only within one search."""

    memory_id: str
    text: str
    score: float


def create_memory(
    text: str, *, kind: MemoryKind = "user-preference", ttl_seconds: float | None = None
) -> Call[str]:
    """Stores a preference, and gives its id. A repeat gives the first one's."""
    request = build(memories_pb2.CreateMemoryRequest, kind=kind, text=text, ttl_seconds=ttl_seconds)
    return Call(request, attrgetter("memory_id"))


def get_memory(memory_id: str) -> Call[Memory]:
    """Reads one of the caller's memories."""
    return Call(build(memories_pb2.GetMemoryRequest, memory_id=memory_id), field_of("memory"))


def list_memories(*, page_size: int | None = None) -> Call[Page[Memory]]:
    """Iterates over the caller's memories, newest first, fetching a page at a time."""
    return listing(memories_pb2.ListMemoriesRequest, "memories", limit=page_size)


def search_memories(query: str, *, limit: int | None = None) -> Call[list[SearchResult]]:
    """Finds the caller's memories that fit the query, best first."""
    request = build(memories_pb2.SearchMemoriesRequest, query=query, limit=limit)
    return Call(request, lambda response: list(map(convert, response.results)))


def delete_memory(memory_id: str) -> Call[None]:
    """Forgets a memory, and all that was derived from it."""
    request = build(memories_pb2.DeleteMemoryRequest, memory_id=memory_id)
    return deletion(request)
