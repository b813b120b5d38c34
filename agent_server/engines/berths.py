"""A session's place on this replica: a workspace, and perhaps a process that knows the session."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from pathlib import Path

from agent_server.engines.adapters.contract import Adapter
from agent_server.engines.provenance import Provenance
from agent_server.engines.turn import EngineTurn
from backstay.shared.ids import new_id
from backstay.shared.scratch import remove
from backstay.shared.tasks import spawn


class Berth:
    def __init__(self, folder: Path, lineage: Hashable, depth: int) -> None:
        self.folder = folder
        self.depth = depth
        self.lineage = lineage  # Its files may be shown only to a run with the same.
        self.provenance: Provenance | None = None
        self.turn: EngineTurn | None = None
        self.reaper: asyncio.TimerHandle | None = None  # Set while it is idle.
        self.adapter: Adapter | None = None
        # These are the process's.
        self.token = ""
        self.terms: object = None
        self.instructions = ""
        self.through = 0  # The end of the last turn that it took.
        self.context_tokens = 0

    def open_turn(self) -> EngineTurn | None:
        return self.turn if self.turn and self.turn.is_open else None

    async def end_process(self) -> None:
        adapter, self.adapter, self.token = self.adapter, None, ""
        if adapter:
            await asyncio.shield(spawn(adapter.close()))


class Berths:
    def __init__(self, folder: Path, most: int, idle_seconds: float) -> None:
        self._folder = folder
        self._most = most
        self._idle_seconds = idle_seconds
        self._berths: dict[str, Berth] = {}  # By session, the longest idle first.
        self._changed = asyncio.Condition()
        self._clearing: set[asyncio.Task[None]] = set()

    def holder_of(self, token: str) -> Berth | None:
        for berth in self._berths.values():
            if berth.token and secrets.compare_digest(berth.token.encode(), token.encode()):
                return berth
        return None

    @asynccontextmanager
    async def occupied(
        self, session_id: str, lineage: Hashable, depth: int
    ) -> AsyncIterator[Berth]:
        """Waits for room. The process is ended unless the block ends well."""
        async with self._changed:
            await self._changed.wait_for(lambda: self._make_room(session_id, lineage, depth))
        berth = self._berths.pop(session_id, None) or Berth(self._folder / new_id(), lineage, depth)
        self._berths[session_id] = berth
        if berth.reaper:
            berth.reaper.cancel()
        berth.reaper = None
        try:
            yield berth
        except BaseException:
            await berth.end_process()
            raise
        finally:
            seconds = 0 if depth else self._idle_seconds  # A child's session has no next turn.
            berth.reaper = asyncio.get_running_loop().call_later(seconds, self._clear, session_id)
            spawn(self._announce())

    async def clear_the_withdrawn(self) -> None:
        """Of those that are idle. A turn that is under way is ended by the store, or by its run."""
        for session_id, berth in list(self._berths.items()):
            gone = berth.reaper and berth.provenance and await berth.provenance.is_withdrawn()
            if gone and berth.reaper and self._berths.get(session_id) is berth:
                self._clear(session_id)

    async def close(self) -> None:
        for session_id in list(self._berths):
            self._clear(session_id)
        await asyncio.gather(*self._clearing)

    def _make_room(self, session_id: str, lineage: Hashable, depth: int) -> bool:
        """Each depth of delegation has its own, or parents would keep their children out."""
        if own := self._berths.get(session_id):
            if own.reaper is None:  # The run before has yet to hear that it was cancelled.
                return False
            if own.lineage == lineage:
                return True
            self._clear(session_id)
        peers = {name: berth for name, berth in self._berths.items() if berth.depth == depth}
        if len(peers) < self._most:
            return True
        if oldest := next((name for name, berth in peers.items() if berth.reaper), None):
            self._clear(oldest)
        return bool(oldest)

    def _clear(self, session_id: str) -> None:
        async def clear() -> None:
            await berth.end_process()
            await asyncio.to_thread(remove, berth.folder)

        berth = self._berths.pop(session_id)
        if berth.reaper:
            berth.reaper.cancel()
        self._clearing.add(task := asyncio.create_task(clear()))
        task.add_done_callback(self._clearing.discard)

    async def _announce(self) -> None:
        async with self._changed:
            self._changed.notify_all()
