"""The gatherer for operations that recall their actor's memories."""

from collections.abc import Sequence

from agent_server.context.turn import Turn
from backstay.internal.memory.v1.run_memories_pb2 import RecallMemoriesRequest
from backstay.internal.memory.v1.run_memories_pb2_grpc import RunMemoryServiceStub
from backstay.internal.store.v1.log_pb2 import Passage
from backstay.shared.askers import asker_of
from backstay.shared.limits import MAX_MEMORY_BYTES
from backstay.shared.release import Operation
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.tasks import patiently


class Recall:
    def __init__(self, memory: Peer) -> None:
        self._memory = memory
        self._stub = RunMemoryServiceStub(memory.channel)

    def serves(self, operation: Operation) -> bool:
        return operation.recall

    async def gather(self, run: ActiveRun, turn: Turn) -> Sequence[Passage]:
        request = RecallMemoriesRequest(
            asker=asker_of(run, turn.case_id), query=turn.prompt[:MAX_MEMORY_BYTES]
        )
        found = await patiently(
            lambda: self._memory.call(self._stub.RecallMemories, request, repeatable=True)
        )
        return list(found.passages)
