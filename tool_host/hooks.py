"""The calls before a run's first model request: its `prepare` hook and context sources."""

from collections.abc import Callable
from functools import partial

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Carried, Passage, SkillCard
from backstay.internal.tools.v1.tools_pb2 import (
    Call,
    GatherContextRequest,
    GatherContextResponse,
    Grant,
    PrepareRequest,
    PrepareResponse,
)
from backstay.sdk import ToolContext
from backstay.shared.directory import Directory
from backstay.shared.grants import PREPARE
from backstay.shared.guard import Guard
from backstay.shared.passages import gather_in_turn
from backstay.shared.project import Project
from backstay.shared.release import Release, Tool
from backstay.shared.rpc.channel import Peer
from backstay.shared.skills.uploads import chosen, uploaded_skills
from backstay.shared.tasks import patiently
from tool_host.compatibility import Compatibility, hook_misfit
from tool_host.context_sources import passages_of, source_misfit
from tool_host.contexts import Contexts
from tool_host.granting import allowed_operation, granted, shelf_of
from tool_host.http import CallClient, Network
from tool_host.preparation import prepare, read_input


class Hooks:
    def __init__(
        self,
        project: Callable[[], Project],
        directory: Directory,
        network: Network,
        compatibility: Compatibility,
        contexts: Contexts,
        store: Peer,
    ) -> None:
        self._project = project
        self._directory = directory
        self._network = network
        self._compatibility = compatibility
        self._contexts = contexts
        self._store = store

    async def prepare(self, request: PrepareRequest) -> PrepareResponse:
        grant, pinned = await self._granted_to_prepare(request.call)
        key, project = grant.operation_key, self._project()
        operation, hook = pinned.operations[key], None
        if operation.prepare:
            misfit = partial(hook_misfit, key)
            await patiently(lambda: self._compatibility.require(project.release, misfit))
            hook = project.hooks[key]

        def judge(guard: Guard) -> ToolContext:
            current = allowed_operation(guard, grant, pinned)
            declared = (operation, current, project.release.operations.get(key, operation))
            allowlists = [each.prepare_network for each in declared]
            http = CallClient(self._network, allowlists, is_async=bool(hook and hook.is_async))
            return self._contexts.make(request.call, grant, pinned, guard, http)

        at_least = grant.directory_revision
        context = await patiently(lambda: self._directory.judge(judge, at_least=at_least))
        prepared = await prepare(operation, hook, request.message, context)
        if operation.uploaded_skills:
            prepared.carried.uploaded_skills.extend(await self._pin_skills(grant, pinned, context))
        return PrepareResponse(prepared=prepared)

    async def gather_context(self, request: GatherContextRequest) -> GatherContextResponse:
        grant, pinned = await self._granted_to_prepare(request.call)
        operation, project = pinned.operations[grant.operation_key], self._project()

        def judge(guard: Guard) -> tuple[Guard, dict[str, list[Tool]]]:
            current = allowed_operation(guard, grant, pinned)
            keys = (key for key in operation.context if key in current.context)
            both = {key: [r.context_sources[key] for r in (pinned, guard.release)] for key in keys}
            may_use = partial(guard.allows_use, grant.actor_id)
            return guard, {key: each for key, each in both.items() if all(map(may_use, each))}

        at_least = grant.directory_revision
        guard, allowed = await patiently(lambda: self._directory.judge(judge, at_least=at_least))
        misfit = partial(source_misfit, allowed)
        await patiently(lambda: self._compatibility.require(project.release, misfit))

        async def ask(key: str) -> list[Passage]:
            hook, module = project.context_sources[key], key.partition(".")[0]
            declared = (*allowed[key], project.release.context_sources[key])
            http = CallClient(
                self._network, [each.network for each in declared], is_async=hook.is_async
            )
            context = self._contexts.make(request.call, grant, pinned, guard, http, module)
            value = read_input(operation, request.message)
            return await passages_of(allowed[key][-1], hook, value, context)

        return GatherContextResponse(passages=await gather_in_turn(map(ask, allowed)))

    async def _pin_skills(
        self, grant: Grant, pinned: Release, context: ToolContext
    ) -> list[SkillCard]:
        """Only those that the run can activate, since any other would just lock its tools."""
        found = await patiently(lambda: uploaded_skills(self._store, context.tenant))
        cards = chosen(found, pinned.operations[grant.operation_key].uploaded_skills)

        def judge(guard: Guard) -> list[SkillCard]:
            allowed_operation(guard, grant, pinned)
            offered = shelf_of(guard, grant, pinned, Carried(uploaded_skills=cards)).offered()
            return [each for each in cards if each.name in offered]

        return await patiently(lambda: self._directory.judge(judge))

    async def _granted_to_prepare(self, request: Call) -> tuple[Grant, Release]:
        grant, pinned = await granted(self._directory, request)
        if request.tool_key != PREPARE:
            raise BackstayError(Code.FORBIDDEN, "The grant is not for preparing a run.")
        return grant, pinned
