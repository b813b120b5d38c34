"""AdapterService: modules vouch for the objects that memories rest on."""

import asyncio
from collections.abc import Callable
from typing import Any

from backstay.internal.tools.v1.adapters_pb2 import Question, Verdict, VouchRequest, VouchResponse
from backstay.sdk import ObjectRef, Reader
from backstay.shared.directory import Directory
from backstay.shared.guard import Guard
from backstay.shared.limits import MAX_VOUCH_SECONDS
from backstay.shared.logs import log
from backstay.shared.project import Project
from tool_host.containment import contained
from tool_host.execution import as_utf8


class AdapterServicer:
    def __init__(self, project: Callable[[], Project], directory: Directory) -> None:
        self._project = project
        self._directory = directory

    async def vouch(self, request: VouchRequest) -> VouchResponse:
        def knowing_the_actor(guard: Guard) -> Guard:
            guard.actor(request.actor_id)
            return guard

        guard = await self._directory.judge(knowing_the_actor)
        asked = (self._ask(guard, request.actor_id, question) for question in request.questions)
        return VouchResponse(verdicts=await asyncio.gather(*asked))

    async def _ask(self, guard: Guard, actor_id: str, question: Question) -> Verdict:
        module, _, kind = question.object.kind.partition(".")
        adapter, actor = self._project().adapters.get(module), guard.actor(actor_id)
        if adapter is None or guard.is_off(actor.tenant, module):
            return Verdict()

        def failed(error: BaseException) -> Verdict:
            log.error("an adapter raised", extra={"adapter": module}, exc_info=error)
            return Verdict()

        ref = ObjectRef(kind, question.object.id, question.object.version or None)
        reader = Reader(actor.id, actor.tenant, question.case_id, actor.scopes)
        verdict = await contained(
            adapter.bind(ref, reader),
            is_async=adapter.is_async,
            seconds=MAX_VOUCH_SECONDS,
            on_value=_as_verdict,
            on_error=failed,
        )
        return verdict or Verdict()


def _as_verdict(answer: Any) -> Verdict:
    """Only a plain yes counts, and not whatever happens to be truthy."""
    if isinstance(answer, str) and answer.strip():
        return Verdict(vouched=True, text=as_utf8(answer[:20_000]).decode())
    return Verdict(vouched=answer is True, refused=answer is not True)
