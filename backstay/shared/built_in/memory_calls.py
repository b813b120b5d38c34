"""Calls of the memory service from a tool or a hook, in which a refusal is a `ToolError`."""

from typing import Any

from backstay.errors import BackstayError
from backstay.internal.memory.v1 import run_memories_pb2 as messages
from backstay.internal.memory.v1.run_memories_pb2_grpc import RunMemoryServiceStub
from backstay.sdk import ToolError
from backstay.shared.built_in.link import Link


async def save(link: Link, request: messages.SaveMemoryRequest) -> messages.SaveMemoryResponse:
    saved: messages.SaveMemoryResponse = await _call(link, "SaveMemory", request)
    return saved


async def recall(link: Link, query: str) -> messages.RecallMemoriesResponse:
    request = messages.RecallMemoriesRequest(query=query, by_tool=True)
    found: messages.RecallMemoriesResponse = await _call(link, "RecallMemories", request)
    return found


async def reject(link: Link, request: messages.RejectCandidateRequest) -> None:
    await _call(link, "RejectCandidate", request)


async def _call(link: Link, rpc: str, request: Any) -> Any:
    request.asker.CopyFrom(link.asker)
    method = getattr(RunMemoryServiceStub(link.memory.channel), rpc)
    try:
        return await link.memory.call(method, request, repeatable=True)
    except BackstayError as refusal:
        raise ToolError(refusal.message) from None
