"""The engine of operations that name an external one."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from agent_server.direct.loop import DirectEngine
from agent_server.direct.tool_calls import ToolCaller
from agent_server.engines.installed import Installed
from agent_server.proxy import ModelProxy
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.scratch import remove_abandoned
from backstay.shared.settings import AgentServerSettings
from backstay.shared.store.commits import CommitStream

if TYPE_CHECKING:
    from agent_server.engines.hosting import Host


class ExternalEngine:
    """A run is prepared as the direct loop's are. Only the conversing is the engine's."""

    def __init__(
        self,
        settings: AgentServerSettings,
        direct: DirectEngine,
        tools: ToolCaller,
        store: Peer,
        commits: CommitStream,
        proxy: ModelProxy,
    ) -> None:
        self.installed = Installed(settings.engine_path)
        self._settings = settings
        self._direct = direct
        self._parts = tools, store, commits, proxy, settings.engine_stall_seconds
        self._host: Host | None = None
        self._stack = AsyncExitStack()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["ExternalEngine"]:
        remove_abandoned("engines")
        async with self._stack:
            yield self

    async def execute(self, run: ActiveRun) -> None:
        await self._direct.execute(run, (self._host or await self._start()).converse)

    async def _start(self) -> "Host":
        await asyncio.to_thread(importlib.import_module, "agent_server.engines.hosting")
        from agent_server.engines.hosting import Host
        from agent_server.engines.turn import Services

        if self._host is None:
            most, idle = self._settings.max_engine_processes, self._settings.engine_idle_seconds
            self._host = Host(Services(*self._parts), self.installed, most, idle)
            await self._stack.enter_async_context(self._host.running())
        return self._host
