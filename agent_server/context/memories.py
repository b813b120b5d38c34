"""What context asks of memory: recall, a place to keep summaries, and adapters' refusals."""

from collections.abc import Sequence

from agent_server.context.turn import Turn
from backstay.errors import BackstayError
from backstay.internal.memory.v1.run_memories_pb2 import (
    FindRefusedMemoriesRequest,
    KeepSummaryRequest,
    RecallMemoriesRequest,
)
from backstay.internal.memory.v1.run_memories_pb2_grpc import RunMemoryServiceStub
from backstay.internal.store.v1.log_pb2 import Passage, SourceRef, SourceUse
from backstay.shared.askers import asker_of
from backstay.shared.ids import new_id
from backstay.shared.limits import MAX_MEMORY_BYTES
from backstay.shared.logs import log
from backstay.shared.release import Operation
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings, Screen
from backstay.shared.sources import MEMORY, SUMMARISED
from backstay.shared.tasks import patiently

_KEEP_SECONDS = 3


class Memories:
    def __init__(self, memory: Peer) -> None:
        self._memory = memory
        self._stub = RunMemoryServiceStub(memory.channel)

    def serves(self, operation: Operation) -> bool:
        return operation.recall

    async def gather(self, run: ActiveRun, turn: Turn) -> Sequence[Passage]:
        # It may go to an embeddings endpoint, so the operation's data policy applies.
        query = Screen.of(run.release, run.operation).text("prompt", turn.prompt, Findings())
        request = RecallMemoriesRequest(
            asker=asker_of(run, turn.case_id), query=query[:MAX_MEMORY_BYTES]
        )
        found = await patiently(
            lambda: self._memory.call(self._stub.RecallMemories, request, repeatable=True)
        )
        return list(found.passages)

    async def refused(self, run: ActiveRun, memory_ids: Sequence[str]) -> set[str]:
        request = FindRefusedMemoriesRequest(asker=asker_of(run), memory_ids=memory_ids)
        found = await patiently(
            lambda: self._memory.call(self._stub.FindRefusedMemories, request, repeatable=True)
        )
        return set(found.memory_ids)

    async def keep_summary(self, run: ActiveRun, text: str) -> Sequence[SourceUse]:
        """The log has the summary in any case, so the run does not wait out an outage for this."""
        request = KeepSummaryRequest(asker=asker_of(run), text=text, memory_id=new_id())
        try:
            kept = await self._memory.call(
                self._stub.KeepSummary, request, timeout=_KEEP_SECONDS, repeatable=True
            )
        except BackstayError as failure:
            facts = {"run_id": run.lease.run_id, "code": failure.code}
            log.warning("a summary was not kept as a memory", extra=facts)
            # It may have been stored all the same, and can then be deleted.
            source = SourceRef(kind=MEMORY, id=request.memory_id)
            return [SourceUse(source=source, reason=SUMMARISED)]
        return [kept.use]
