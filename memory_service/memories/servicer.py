"""MemoryService: an actor's own view of their memories."""

import time

from google.protobuf.timestamp import from_microseconds
from google.protobuf.timestamp_pb2 import Timestamp

from backstay.errors import BackstayError, Code
from backstay.memory.v1 import memories_pb2 as messages
from backstay.shared.audit import action
from backstay.shared.guard import Actor
from backstay.shared.ids import checked_id, new_id, not_found
from backstay.shared.paging import checked_cursor, checked_limit
from backstay.shared.sources import case_id_in
from memory_service.memories.erasing import Eraser
from memory_service.memories.reading import Reader
from memory_service.memories.records import (
    CASE_CANDIDATE,
    USER_PREFERENCE,
    Memory,
    checked_text,
    expiry,
)
from memory_service.memories.rows import Rows
from memory_service.memories.writing import Writer


class MemoryServicer:
    def __init__(self, rows: Rows, reader: Reader, writer: Writer, eraser: Eraser) -> None:
        self._rows = rows
        self._reader = reader
        self._writer = writer
        self._eraser = eraser

    async def create_memory(
        self, request: messages.CreateMemoryRequest, caller: Actor
    ) -> messages.CreateMemoryResponse:
        if request.kind != USER_PREFERENCE:
            message = "The kind must be user-preference. Only runs and modules write the others."
            raise BackstayError(Code.INVALID_INPUT, message)
        memory = Memory(
            id=new_id(),
            tenant=caller.tenant,
            actor_id=caller.id,
            kind=USER_PREFERENCE,
            text=checked_text(request.text),
            created_at=time.time(),
            expires_at=expiry(request.ttl_seconds if request.HasField("ttl_seconds") else None),
        )
        stored = await self._writer.write(caller, memory)
        return messages.CreateMemoryResponse(memory_id=stored.id)

    async def get_memory(
        self, request: messages.GetMemoryRequest, caller: Actor
    ) -> messages.GetMemoryResponse:
        stored = await self._rows.read(caller.id, [checked_id(request.memory_id, "memory")])
        for memory in await self._reader.servable(caller, stored):
            return messages.GetMemoryResponse(memory=_shown(memory))
        raise not_found("memory")

    async def list_memories(
        self, request: messages.ListMemoriesRequest, caller: Actor
    ) -> messages.ListMemoriesResponse:
        limit = checked_limit(request, default=50)
        stored = await self._rows.page(caller.id, checked_cursor(request), limit + 1)
        return messages.ListMemoriesResponse(
            memories=map(_shown, await self._reader.servable(caller, stored[:limit])),
            next_cursor=stored[limit - 1].id if len(stored) > limit else None,
        )

    async def search_memories(
        self, request: messages.SearchMemoriesRequest, caller: Actor
    ) -> messages.SearchMemoriesResponse:
        limit, query = checked_limit(request, default=10), checked_text(request.query, "query")
        scopes = await self._rows.scopes_of(caller.id)
        results = [
            messages.SearchResult(memory_id=memory.id, text=memory.text, score=hit.score)
            for memory, hit in await self._reader.search(caller, scopes, query, limit)
        ]
        return messages.SearchMemoriesResponse(results=results)

    async def delete_memory(
        self, request: messages.DeleteMemoryRequest, caller: Actor
    ) -> messages.DeleteMemoryResponse:
        """It asks no adapter, so that an actor can delete what they can no longer read."""
        memory_id = checked_id(request.memory_id, "memory")
        if await self._rows.owner_of(caller.tenant, memory_id) != caller.id:
            raise not_found("memory")
        deletion = action(caller, "memory.delete", memory_id)
        await self._eraser.delete(caller.tenant, memory_id, deletion)
        return messages.DeleteMemoryResponse()


def _timestamp(seconds: float) -> Timestamp:
    return from_microseconds(round(seconds * 1e6))


def _shown(memory: Memory) -> messages.Memory:
    session_id, case, sensitive = memory.scope
    review = messages.MEMORY_REVIEW_REJECTED if memory.rejected else messages.MEMORY_REVIEW_PENDING
    scope = messages.MEMORY_SCOPE_CASE if case else messages.MEMORY_SCOPE_ACTOR
    return messages.Memory(
        memory_id=memory.id,
        kind=messages.MemoryKind.ValueType(memory.kind),
        text=memory.text,
        created_at=_timestamp(memory.created_at),
        scope=messages.MEMORY_SCOPE_SESSION if session_id else scope,
        session_id=session_id or None,
        case_id=case_id_in(case) or None,
        sensitive=sensitive,
        expires_at=_timestamp(memory.expires_at) if memory.expires_at else None,
        review=review if memory.kind == CASE_CANDIDATE else None,
        module=memory.module or None,
        run_id=memory.run_id or None,
        sources=[
            messages.MemorySource(kind=each.kind, id=each.id, version=each.version or None)
            for each in sorted(memory.sources)
        ],
    )
