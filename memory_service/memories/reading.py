"""What may be served to an actor now. Every read of a memory passes through here."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from backstay.errors import BackstayError
from backstay.internal.tools.v1.adapters_pb2 import Question, Verdict, VouchRequest
from backstay.internal.tools.v1.adapters_pb2_grpc import AdapterServiceStub
from backstay.shared.directory import Directory
from backstay.shared.guard import Actor, Guard
from backstay.shared.limits import MAX_VOUCH_SECONDS
from backstay.shared.logs import log
from backstay.shared.rpc.channel import Peer
from backstay.shared.sources import case_id_in
from backstay.shared.store.forgetting import Forgetting
from memory_service.memories.records import VERIFIED_FACT, Memory, Ref, cut
from memory_service.memories.rows import Rows
from memory_service.search import Hit, Index

# A search looks this far for memories that may be served.
_MOST_HITS = 400


class Reader:
    def __init__(
        self,
        rows: Rows,
        index: Index,
        directory: Directory,
        forgetting: Forgetting,
        tool_host: Peer,
    ) -> None:
        self._rows = rows
        self._index = index
        self._directory = directory
        self._forgetting = forgetting
        self._tool_host = tool_host
        self._adapters = AdapterServiceStub(tool_host.channel)

    async def search(
        self,
        actor: Actor,
        scopes: Sequence[str],
        query: str,
        limit: int,
        wanted: Callable[[Memory], bool] = lambda _: True,
        *,
        sensitive: bool = False,
    ) -> list[tuple[Memory, Hit]]:
        found: dict[str, Memory] = {}
        judged: set[str] = set()
        asked = limit
        while scopes:
            hits = await self._index.search(
                scopes, query, asked, tenant=actor.tenant, actor_id=actor.id, sensitive=sensitive
            )
            new = [hit.id for hit in hits if hit.id not in judged]
            judged.update(new)
            memories = list(filter(wanted, await self._rows.read(actor.id, new)))
            found |= {memory.id: memory for memory in await self.servable(actor, memories)}
            results = [(found[hit.id], hit) for hit in hits if hit.id in found]
            if len(results) >= limit or len(hits) < asked or asked == _MOST_HITS:
                return results[:limit]
            asked = min(asked * 4, _MOST_HITS)
        return []

    async def servable(self, actor: Actor, memories: Sequence[Memory]) -> list[Memory]:
        """A verified fact comes back in its module's present words."""

        def permitted(guard: Guard) -> list[Memory]:
            scopes = guard.actor(actor.id).scopes
            return [
                memory
                for memory in memories
                if memory.data_scopes <= scopes
                and all(guard.allows(actor.id, each) for each in memory.permissions)
            ]

        # An adapter may be slow, so the tombstones are read after it.
        vouched = await self._vouched(actor, await self._directory.judge(permitted))
        return await self.valid(actor, vouched)

    async def valid(self, actor: Actor, memories: Sequence[Memory]) -> list[Memory]:
        """Those that have not been forgotten, though their rows may still be there."""
        live = [memory for memory in memories if not memory.expired]
        return await self._forgetting.valid(actor.tenant, actor.id, live, Memory.refs)

    async def refused(self, actor: Actor, memories: Sequence[Memory]) -> list[Memory]:
        """Those that an adapter says no to, which one that cannot be asked does not."""
        judged = zip(memories, await self._verdicts(actor, memories), strict=True)
        return [memory for memory, own in judged if any(verdict.refused for verdict in own)]

    async def _vouched(self, actor: Actor, memories: Sequence[Memory]) -> list[Memory]:
        kept = []
        for memory, own in zip(memories, await self._verdicts(actor, memories), strict=True):
            if all(verdict.vouched for verdict in own):
                reworded = memory.kind == VERIFIED_FACT and own[0].text
                kept.append(replace(memory, text=cut(reworded)) if reworded else memory)
        return kept

    async def _verdicts(self, actor: Actor, memories: Sequence[Memory]) -> list[list[Verdict]]:
        """For each memory, those on its objects."""
        asked = list({(each, memory.scope.case) for memory in memories for each in memory.objects})
        verdicts = dict(zip(asked, await self._ask(actor, asked), strict=True)) if asked else {}
        return [
            [verdicts[each, memory.scope.case] for each in memory.objects] for memory in memories
        ]

    async def _ask(self, actor: Actor, asked: Sequence[tuple[Ref, str]]) -> Sequence[Verdict]:
        questions = [
            Question(object=each.message, case_id=case_id_in(case)) for each, case in asked
        ]
        request = VouchRequest(actor_id=actor.id, questions=questions)
        try:
            answer = await self._tool_host.call(
                self._adapters.Vouch, request, timeout=MAX_VOUCH_SECONDS + 1, repeatable=True
            )
        except BackstayError as error:
            log.warning("case memory was left out", extra={"code": error.code})
            return [Verdict()] * len(asked)
        return list(answer.verdicts)
