"""The gatherer that searches an operation's knowledge bases for the run's message."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from agent_server.context.turn import Turn
from backstay.internal.store.v1.log_pb2 import Passage
from backstay.shared.askers import asker_of
from backstay.shared.knowledge import retrieve
from backstay.shared.release import Operation
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import Findings, Screen
from backstay.shared.tasks import patiently


class KnowledgeGatherer:
    def __init__(self, memory: Peer) -> None:
        self._memory = memory

    def serves(self, operation: Operation) -> bool:
        return bool(operation.knowledge) and operation.retrieve

    async def gather(self, run: ActiveRun, turn: Turn) -> Sequence[Passage]:
        """For the input itself: a template's fixed words would drown the question."""
        query = turn.message
        if run.operation.input is not None:
            query = "\n".join(_strings_in(msgspec.json.decode(query)))
        # It may go to an embeddings endpoint.
        query = Screen.of(run.release, run.operation).text("prompt", query, Findings())
        return await patiently(lambda: retrieve(self._memory, asker_of(run), query, "retrieval"))


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(each)
