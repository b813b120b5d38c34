"""EngineService."""

from agent_server.engines.installed import Installed
from backstay.agent.v1 import engines_pb2
from backstay.errors import BackstayError
from backstay.shared.directory import Directory
from backstay.shared.engines import ENGINES, FALLBACKS, NOT_GOVERNED, Registered
from backstay.shared.guard import DEFAULT_TENANT, READ_DEPLOYMENTS, Actor, Guard
from backstay.shared.paging import page_of
from backstay.shared.release import Deployment
from backstay.shared.routing import why_unfit


class EngineServicer:
    def __init__(self, directory: Directory, installed: Installed) -> None:
        self._directory = directory
        self._installed = installed

    async def list_engines(
        self, request: engines_pb2.ListEnginesRequest, caller: Actor
    ) -> engines_pb2.ListEnginesResponse:
        def visible(guard: Guard) -> list[Deployment]:
            may_see = caller.tenant == DEFAULT_TENANT and guard.allows(caller.id, READ_DEPLOYMENTS)
            return list(guard.release.deployments.values()) if may_see else []

        deployments = await self._directory.judge(visible)
        names, cursor = page_of(sorted(ENGINES), request)
        return engines_pb2.ListEnginesResponse(
            engines=[await self._describe(ENGINES[name], deployments) for name in names],
            next_cursor=cursor,
        )

    async def _describe(
        self, engine: Registered, deployments: list[Deployment]
    ) -> engines_pb2.Engine:
        fit = (each for each in deployments if not why_unfit(each, engine.needs, sensitive=False))
        described = engines_pb2.Engine(
            id=engine.name,
            title=engine.title,
            available=True,
            command=engine.command,
            wire_api=engine.wire,
            governed=engine.is_governed,
            not_governed=None if engine.is_governed else NOT_GOVERNED,
            capabilities=[each for each in FALLBACKS if each in engine.capabilities],
            models=sorted({each.model for each in fit if engine.wire}),
        )
        for capability, instead in FALLBACKS.items():
            if capability not in engine.capabilities:
                described.fallbacks.add(capability=capability, instead=instead)
        try:
            await self._installed.find(engine)
        except BackstayError as refusal:
            described.available, described.why_unavailable = False, refusal.message
        return described
