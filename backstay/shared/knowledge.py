"""Asks the memory service for passages of a run's knowledge bases."""

from collections.abc import Sequence

from backstay.internal.memory.v1.askers_pb2 import Asker
from backstay.internal.memory.v1.run_knowledge_pb2 import RetrieveKnowledgeRequest
from backstay.internal.memory.v1.run_knowledge_pb2_grpc import RunKnowledgeServiceStub
from backstay.internal.store.v1.log_pb2 import Passage
from backstay.shared.limits import MAX_QUERY_BYTES
from backstay.shared.rpc.channel import Peer


async def retrieve(memory: Peer, asker: Asker, query: str, reason: str) -> Sequence[Passage]:
    """A long query is cut, since a run has nobody to ask for a shorter one."""
    query = query.encode()[:MAX_QUERY_BYTES].decode(errors="ignore")
    request = RetrieveKnowledgeRequest(asker=asker, query=query, reason=reason)
    method = RunKnowledgeServiceStub(memory.channel).RetrieveKnowledge
    return list((await memory.call(method, request, timeout=30, repeatable=True)).passages)
