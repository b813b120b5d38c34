"""RunMemoryService: memory, as runs use it."""

import time
from hashlib import sha256

from msgspec.structs import replace

from backstay.internal.memory.v1 import run_memories_pb2 as messages
from backstay.internal.memory.v1.askers_pb2 import Asker
from backstay.internal.store.v1.log_pb2 import Passage
from backstay.shared.askers import judge_asker
from backstay.shared.audit import action
from backstay.shared.directory import Directory
from backstay.shared.failures import invalid
from backstay.shared.guard import Actor
from backstay.shared.ids import checked_id, new_id, not_found
from backstay.shared.limits import MAX_RECALLED, MAX_WORKING_CONTEXT_SECONDS
from backstay.shared.sources import RECALLED, SAVED, SEARCHED, SESSION, SUMMARISED, case_ref
from backstay.shared.store.forgetting import Forgetting
from memory_service.memories.erasing import Eraser
from memory_service.memories.lineage import Context, original_of, read_context
from memory_service.memories.reading import Reader
from memory_service.memories.records import (
    CASE_CANDIDATE,
    SESSION_SUMMARY,
    USER_PREFERENCE,
    VERIFIED_FACT,
    WORKING_CONTEXT,
    Memory,
    Ref,
    Scope,
    checked_text,
    cut,
    earliest,
    expiry,
)
from memory_service.memories.rows import Rows
from memory_service.memories.wording import fingerprint
from memory_service.memories.writing import Writer


class RunMemoryServicer:
    def __init__(
        self,
        directory: Directory,
        forgetting: Forgetting,
        rows: Rows,
        reader: Reader,
        writer: Writer,
        eraser: Eraser,
    ) -> None:
        self._directory = directory
        self._forgetting = forgetting
        self._rows = rows
        self._reader = reader
        self._writer = writer
        self._eraser = eraser

    async def recall_memories(
        self, request: messages.RecallMemoriesRequest
    ) -> messages.RecallMemoriesResponse:
        actor, here = await self._judge(request.asker)
        query = cut(request.query.strip())
        scopes = [self._rows.scope_name(actor.id, each) for each in here.reach()] if query else []
        found = await self._reader.search(
            actor,
            scopes,
            query,
            MAX_RECALLED,
            lambda each: not each.rejected,
            sensitive=(await judge_asker(self._directory, request.asker)).is_guarded,
        )
        # A few are all shown, since a standing preference such as "be brief" fits no message.
        if len(found) == MAX_RECALLED and not request.by_tool:
            found = [(memory, hit) for memory, hit in found if hit.is_relevant]
        reason = SEARCHED if request.by_tool else RECALLED
        passages: dict[str, Passage] = {}
        for memory, _ in found:  # Two scopes may hold the same words.
            text = memory.labelled
            use = memory.use(reason, sha256(text.encode()).digest())
            passages.setdefault(fingerprint(text), Passage(text=text, use=use))
        return messages.RecallMemoriesResponse(passages=passages.values())

    async def save_memory(self, request: messages.SaveMemoryRequest) -> messages.SaveMemoryResponse:
        actor, here = await self._judge(request.asker)
        memory = _drafted(actor, here, request)
        context = Context() if request.by_hook else await self._context(actor, here)
        if memory.kind == VERIFIED_FACT:  # It rests on its object, whatever led the module there.
            parents, original = [], None
        else:
            parents = context.related_to(memory.text)
            readable = [each for each in parents if each.scope.sensitive <= here.sensitive]
            original = original_of(memory.text, readable)
        if original is None:
            original = await self._writer.write(actor, context.derive(memory, parents))
        use = original.use(SAVED, sha256(original.text.encode()).digest())
        return messages.SaveMemoryResponse(use=use, repeat=original.id != memory.id)

    async def reject_candidate(
        self, request: messages.RejectCandidateRequest
    ) -> messages.RejectCandidateResponse:
        actor, here = await self._judge(request.asker)
        memory_id = checked_id(request.memory_id, "candidate")
        for memory in await self._rows.read(actor.id, [memory_id]):
            own = memory.kind == CASE_CANDIDATE and memory.module == request.module
            if own and memory.scope in here.reach():
                rejection = action(actor, "memory.reject", memory_id, run_id=request.asker.run_id)
                await self._eraser.reject(memory, rejection)
                return messages.RejectCandidateResponse()
        raise not_found("candidate")

    async def keep_summary(
        self, request: messages.KeepSummaryRequest
    ) -> messages.KeepSummaryResponse:
        actor, here = await self._judge(request.asker)
        text = checked_text(cut(request.text))
        context = await self._context(actor, here)
        scope = here._replace(case=context.case)
        summary = _of_run(actor, request.asker, SESSION_SUMMARY, text, scope)
        summary = replace(summary, id=checked_id(request.memory_id, "memory"))
        summary = await self._writer.write(actor, context.derive(summary, context.memories))
        use = summary.use(SUMMARISED, sha256(text.encode()).digest())
        return messages.KeepSummaryResponse(use=use)

    async def find_refused_memories(
        self, request: messages.FindRefusedMemoriesRequest
    ) -> messages.FindRefusedMemoriesResponse:
        actor, _ = await self._judge(request.asker)
        stored = await self._rows.read(actor.id, list(request.memory_ids))
        refused = await self._reader.refused(actor, stored)
        return messages.FindRefusedMemoriesResponse(memory_ids=[each.id for each in refused])

    async def _judge(self, asker: Asker) -> tuple[Actor, Scope]:
        judged = await judge_asker(self._directory, asker)
        sensitive = "sensitive" in (judged.pinned.classification, judged.current.classification)
        case = asker.case_id and case_ref(asker.operation_key, asker.case_id).id
        return judged.actor, Scope(asker.session_id, case, sensitive)

    async def _context(self, actor: Actor, here: Scope) -> Context:
        return await read_context(
            actor, here.session_id, self._rows, self._reader, self._forgetting
        )


def _of_run(actor: Actor, asker: Asker, kind: int, text: str, scope: Scope) -> Memory:
    return Memory(
        id=new_id(),
        tenant=actor.tenant,
        actor_id=actor.id,
        kind=kind,
        text=text,
        created_at=time.time(),
        scope=scope,
        run_id=asker.run_id,
        sources=frozenset([Ref(SESSION, asker.session_id)]),
    )


def _drafted(actor: Actor, here: Scope, request: messages.SaveMemoryRequest) -> Memory:
    """Each kind has its own rules, and nothing ever changes a memory's kind."""
    kind, objects = request.kind, frozenset(map(Ref.of, request.objects))
    expires_at = expiry(request.ttl_seconds if request.HasField("ttl_seconds") else None)
    if kind == WORKING_CONTEXT:
        expires_at = earliest([expires_at, expiry(MAX_WORKING_CONTEXT_SECONDS)])
    elif kind not in (USER_PREFERENCE, CASE_CANDIDATE, VERIFIED_FACT):
        raise invalid("A run cannot save this kind of memory.")
    if kind in (CASE_CANDIDATE, VERIFIED_FACT):
        if not here.case:
            raise invalid("Case memory needs a case id, which the `prepare` hook gives.")
        if not objects or (kind == VERIFIED_FACT and len(objects) > 1):
            raise invalid("A candidate names at least one object, and a verified fact just one.")
    if not all(request.module and each.kind.startswith(f"{request.module}.") for each in objects):
        raise invalid("A module can name only its own objects.")
    scope = here if kind == WORKING_CONTEXT else here._replace(session_id="")
    # A model may put a case's facts in a preference. A module's code is trusted not to.
    if kind == USER_PREFERENCE and request.module:
        scope = scope._replace(case="")
    memory = _of_run(actor, request.asker, kind, checked_text(request.text), scope)
    return replace(
        memory,
        expires_at=expires_at,
        module=request.module,
        sources=memory.sources | objects,
        objects=objects,
    )
