"""The project's servers: connected in the background, and compared with their pins."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from backstay.shared import metrics
from backstay.shared.logs import log
from backstay.shared.mcp_client.servers import McpServer, McpTool, NotSent, Pins, differences
from backstay.shared.tasks import repeating
from tool_host.http import Network
from tool_host.mcp_servers.calls import McpHandler
from tool_host.mcp_servers.connection import Connection
from tool_host.reloading import LiveProject

_SURVEY_SECONDS = 30


class McpServers:
    def __init__(self, project: LiveProject, network: Network) -> None:
        self._project = project
        self._network = network
        self._connections: dict[McpServer, Connection] = {}
        self._problems: dict[str, str] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator["McpServers"]:
        try:
            async with repeating(self._survey_and_wait):
                yield self
        finally:
            await asyncio.gather(*(each.aclose() for each in self._connections.values()))

    def handler(self, tool: McpTool, *, is_repeatable: bool, sensitive: bool) -> McpHandler:
        """A sensitive call has a session apart, since only its sockets show where a name leads."""
        server = replace(tool.server, sensitive=sensitive and not tool.server.command)
        return McpHandler(tool, self._connection_to(server), is_repeatable)

    def _connection_to(self, server: McpServer) -> Connection:
        if server not in self._connections:
            self._connections[server] = Connection(server, self._network)
        return self._connections[server]

    async def _survey_and_wait(self) -> None:
        self._project.changed.clear()
        servers = self._project.current().mcp.servers
        for server in list(self._connections):
            if replace(server, sensitive=False) not in servers:
                self._connections.pop(server).retire()
        for name in self._problems.keys() - {server.name for server in servers}:
            await self._note(name, "")
            metrics.MCP_SERVER_SOUND.remove(name)
            del self._problems[name]
        await asyncio.gather(*(self._survey(*each) for each in servers.items()))
        with suppress(TimeoutError):
            async with asyncio.timeout(_SURVEY_SECONDS if servers else None):
                await self._project.changed.wait()

    async def _survey(self, server: McpServer, pins: Pins) -> None:
        connection, problem = self._connection_to(server), ""
        try:
            # A server that serves one call at a time would seem dead. Calls list it anyway.
            listed = await connection.listed(math.inf if connection.is_busy else 0)
        except NotSent as why:
            problem = f"The MCP server {server.name} {why}. `backstay mcp check` shows more."
        else:
            if changes := differences(pins, listed):
                problem = (
                    f"The MCP server {server.name} has {changes}. Such tools cannot be called. "
                    "Run `backstay mcp pin`, and review what it writes."
                )
        await self._note(server.name, problem)

    async def _note(self, name: str, problem: str) -> None:
        metrics.MCP_SERVER_SOUND.labels(name).set(not problem)
        before, self._problems[name] = self._problems.get(name, ""), problem
        if problem == before:
            return
        if problem:
            log.warning("an MCP server is not as pinned", extra={"problem": problem})
        await self._project.report(sorted(filter(None, self._problems.values())))
