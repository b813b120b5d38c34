"""`ToolContext.http`: a client for one call, on connections that the tool's policy has judged."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from backstay.shared.network.policy import Policy

if TYPE_CHECKING:
    import httpx

    from backstay.shared.network.connections import Connections


class Network:
    """The process's connections. Their libraries take 15 MB, so they load on first use."""

    @cached_property
    def connections(self) -> "Connections":
        from backstay.shared.network.connections import Connections

        return Connections()

    async def aclose(self) -> None:
        if "connections" in vars(self):
            await self.connections.aclose()


class CallClient:
    """Made on first use. No other call sees its cookies or headers."""

    def __init__(
        self, network: Network, allowlists: Sequence[tuple[str, ...]], *, is_async: bool
    ) -> None:
        self._network = network
        self._allowlists = allowlists
        self._is_async = is_async
        self._loop = asyncio.get_running_loop()
        self._client: httpx.Client | httpx.AsyncClient | None = None

    @property
    def blocking_loop(self) -> asyncio.AbstractEventLoop | None:
        """The loop that does the waiting for a `def` tool. None for an `async def` one."""
        return None if self._is_async else self._loop

    def __call__(self) -> "httpx.Client | httpx.AsyncClient":
        from tool_host.http_client import new_client

        if self._client is None or self._client.is_closed:
            policies = [Policy(allowed) for allowed in dict.fromkeys(self._allowlists)]
            self._client = new_client(
                self._network.connections, policies, self._loop, is_async=self._is_async
            )
        return self._client
