"""RunMemoryService: memory, as runs use it."""

from backstay.internal.memory.v1 import run_memories_pb2 as messages
from backstay.internal.store.v1.log_pb2 import SourceRef, SourceUse
from backstay.shared.askers import judge_asker
from backstay.shared.directory import Directory
from memory_service.memories import MemoryServicer


class RunMemoryServicer:
    def __init__(self, directory: Directory, memories: MemoryServicer) -> None:
        self._directory = directory
        self._memories = memories

    async def keep_summary(
        self, request: messages.KeepSummaryRequest
    ) -> messages.KeepSummaryResponse:
        judged = await judge_asker(self._directory, request.asker)
        memory_id = await self._memories.keep(judged.actor, "session-summary", request.text)
        source = SourceRef(kind="memory", id=memory_id)
        return messages.KeepSummaryResponse(use=SourceUse(source=source, reason="summary"))
