"""The session with one server that calls share, made again whenever it stops answering."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from backstay.shared.mcp_client.servers import McpServer, NotSent, Pins
from backstay.shared.tasks import Batcher, spawn
from tool_host.http import Network

if TYPE_CHECKING:
    from backstay.shared.mcp_client.link import Link

_RELIST_SECONDS = 5


class Connection:
    def __init__(self, server: McpServer, network: Network) -> None:
        self._server = server
        self._network = network
        self._link: Link | None = None
        self._listed: Pins = {}
        self._listed_at = -math.inf
        self._listings = Batcher(self._list)
        self._calls: Counter[Link] = Counter()
        self._closing: set[asyncio.Task[None]] = set()
        self._is_retired = False

    @property
    def is_busy(self) -> bool:
        return bool(self._calls)

    async def listed(self, max_age: float = 0) -> Pins:
        """Its tools. A new listing also shows that the session is alive. Raises `NotSent`."""
        if not (self._link and time.monotonic() - self._listed_at < max_age):
            await self._listings.submit(None)
        return self._listed

    def doubt(self) -> None:
        self._listed_at = -math.inf

    @contextmanager
    def using(self) -> Iterator["Link"]:
        """A link that is replaced meanwhile stays open: its server may only be busy."""
        if (link := self._link) is None:
            raise NotSent("has ended the session")
        self._calls[link] += 1
        try:
            yield link
        finally:
            self._calls -= Counter([link])
            if link is not self._link:
                self._close_if_idle(link)

    def retire(self) -> None:
        self._is_retired = True
        self._drop()

    async def aclose(self) -> None:
        self.retire()
        await asyncio.gather(*self._closing)

    async def _list(self, waiting: list[None]) -> list[None]:
        began = time.monotonic()
        if self._link:
            with suppress(NotSent), self.using() as link:
                self._listed, self._listed_at = await link.list_tools(_RELIST_SECONDS), began
                return waiting
        self._drop()
        await asyncio.gather(*self._closing)  # A process may hold a lock that the next one needs.
        module = await asyncio.to_thread(import_module, "backstay.shared.mcp_client.link")
        if self._is_retired:
            raise NotSent("is no longer in the project")
        self.doubt()
        self._link = link = module.Link(self._server, self._network.connections)
        try:
            self._listed, self._listed_at = await link.list_tools(), began
        except NotSent:
            self._drop()
            raise
        return waiting

    def _drop(self) -> None:
        link, self._link = self._link, None
        if link:
            self._close_if_idle(link)

    def _close_if_idle(self, link: "Link") -> None:
        if link not in self._calls:
            closing = spawn(link.aclose())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
