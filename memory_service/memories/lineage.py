"""What a memory that a run saves is derived from."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from backstay.internal.store.v1.log_pb2 import SourceUse
from backstay.shared.guard import Actor
from backstay.shared.sources import CASE, MEMORY, MEMORY_REASONS, SESSION
from backstay.shared.store.forgetting import Forgetting
from memory_service.memories.reading import Reader
from memory_service.memories.records import SESSION_SUMMARY, Memory, Ref, earliest
from memory_service.memories.rows import Rows
from memory_service.memories.wording import repeats, shares_wording, telling_words
from memory_service.memories.writing import source_forgotten


@dataclass(frozen=True)
class Context:
    """What a session's model may have been shown."""

    others: Sequence[SourceUse] = ()
    memories: Sequence[Memory] = ()
    # Memories that cannot be served now, so that their wording is not known for sure.
    unreadable: Sequence[Memory] = ()
    case: str = ""

    def related_to(self, text: str) -> list[Memory]:
        words = telling_words(text)
        return [
            memory
            for memory in self.memories
            if shares_wording(words, telling_words(memory.text)) or _is_copy(text, [memory])
        ]

    def derive(self, memory: Memory, parents: Sequence[Memory]) -> Memory:
        """It lasts no longer than any of its sources, and asks for all that they do."""
        uses = [*self.others, *(each.use("") for each in (*parents, *self.unreadable))]
        refs = (Ref.of(ref) for use in uses for ref in (use.source, *use.derived_from))
        case = next((each.scope.case for each in parents if each.scope.case), "")
        sources_expire_at = earliest(use.expires_at for use in uses)
        return replace(
            memory,
            scope=memory.scope._replace(case=memory.scope.case or case),
            objects=memory.objects.union(*(each.objects for each in parents)),
            sources=memory.sources.union(refs),
            expires_at=earliest([memory.expires_at, sources_expire_at]),
            sources_expire_at=sources_expire_at,
            permissions=frozenset(each for use in uses for each in use.permissions),
            data_scopes=frozenset(each for use in uses for each in use.scopes),
        )


def original_of(text: str, recalled: Sequence[Memory]) -> Memory | None:
    """If the text holds nothing but what was recalled, a memory that it repeats."""
    recalled = [each for each in recalled if each.kind != SESSION_SUMMARY]
    if not _is_copy(text, recalled):
        return None
    return next((each for each in recalled if _is_copy(text, [each])), recalled[0])


def _is_copy(text: str, memories: Sequence[Memory]) -> bool:
    return repeats(text, (said for each in memories for said in (each.text, each.labelled)))


async def read_context(
    actor: Actor, session_id: str, rows: Rows, reader: Reader, forgetting: Forgetting
) -> Context:
    uses = [each.use for each in await forgetting.live_sources(session_id)]
    named = {use.source.id: use.source for use in uses if use.source.kind == MEMORY}
    stored = await rows.read(actor.id, list(named))
    for memory in stored:
        del named[memory.id]
    # The model may be repeating a memory that is no longer there to compare with.
    gone = list(named.values())
    if len(await forgetting.valid(actor.tenant, actor.id, gone, lambda ref: [ref])) < len(gone):
        raise source_forgotten()
    # The store also lists what each memory derives from. That counts only through the memory, for
    # as long as its wording is there to compare with.
    others = [
        use
        for use in uses
        if use.source.kind not in (MEMORY, CASE)
        and (use.reason not in MEMORY_REASONS or (gone and use.source.kind != SESSION))
    ]
    served = await reader.servable(actor, stored)
    served_ids = {memory.id for memory in served}
    unreadable = [memory for memory in stored if memory.id not in served_ids]
    case = next((use.source.id for use in uses if use.source.kind == CASE), "")
    return Context(others, served, unreadable, case)
