"""How a memory is stored: once, on the record, and never after its sources have gone."""

from msgspec.structs import replace

from backstay.errors import BackstayError, Code
from backstay.shared.audit import Auditor, action
from backstay.shared.guard import Actor
from memory_service.memories.erasing import Eraser
from memory_service.memories.reading import Reader
from memory_service.memories.records import KIND_WORDS, SESSION_SUMMARY, Memory
from memory_service.memories.rows import Rows


def source_forgotten() -> BackstayError:
    message = "Something in this run's context has just been forgotten, so nothing was saved."
    return BackstayError(Code.RUN_CONFLICT, message)


class Writer:
    def __init__(self, rows: Rows, reader: Reader, eraser: Eraser, auditor: Auditor) -> None:
        self._rows = rows
        self._reader = reader
        self._eraser = eraser
        self._auditor = auditor

    async def write(self, actor: Actor, memory: Memory) -> Memory:
        """The stored memory, which for a repeat is the first one."""
        if not await self._holds(actor, memory):
            raise source_forgotten()
        while True:
            twin = await self._rows.twin_of(memory)
            if twin and not await self._reader.valid(actor, [twin]):
                await self._eraser.discard([twin])
            elif twin and memory.kind == SESSION_SUMMARY:
                # With no tombstone and under the same id, which contexts hold.
                memory = replace(memory, id=twin.id, sources=memory.sources - {twin.ref})
                await self._rows.remove([twin.id])
            elif twin:
                return twin if memory.run_id else await self._adopt(actor, twin, memory)
            else:
                await self._record(actor, "memory.create", memory)
                if await self._rows.add(memory):
                    break
        # The outbox may have looked for what derives from a source just before the row was there.
        if not await self._holds(actor, memory):
            await self._eraser.discard([memory])
            raise source_forgotten()
        return memory

    async def _holds(self, actor: Actor, memory: Memory) -> bool:
        return not memory.sources or bool(await self._reader.valid(actor, [memory]))

    async def _adopt(self, actor: Actor, twin: Memory, stated: Memory) -> Memory:
        """What the actor states themselves no longer depends on the run that first saved it."""
        adopted = replace(stated, id=twin.id, text=twin.text, created_at=twin.created_at)
        if adopted != twin:
            await self._record(actor, "memory.update", adopted)
            await self._rows.rewrite(adopted)
        return adopted

    async def _record(self, actor: Actor, name: str, memory: Memory) -> None:
        """Before the write, since the log is in another service and must miss none."""
        facts = {"kind": KIND_WORDS[memory.kind]}
        if memory.module:
            facts["module"] = memory.module
        await self._auditor.record(
            action(actor, name, memory.id, tenant=memory.tenant, run_id=memory.run_id, **facts)
        )
