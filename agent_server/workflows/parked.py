"""Where the runs that this replica has parked stood, so that a wake reads only what is new."""

from typing import NamedTuple

from cachetools import LRUCache

from agent_server.workflows.progress import NEWS, REPLAYED, Progress
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.limits import MIB
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun

_CACHE_BYTES = 32 * MIB


class _Parked(NamedTuple):
    progress: Progress
    heard_through: int  # It has had the news up to here,
    written_through: int  # and all else up to here.


class Parked:
    def __init__(self, events: RunEvents) -> None:
        self._events = events
        self._runs: LRUCache[str, _Parked] = LRUCache(_CACHE_BYTES, lambda each: each.progress.size)

    def keep(self, run: ActiveRun, progress: Progress) -> None:
        """A source may be erased from the log meanwhile, and must then not outlive that here."""
        if progress.size <= _CACHE_BYTES and not progress.holds_sources:
            log = run.log
            self._runs[run.lease.run_id] = _Parked(progress, log.heard_through, log.last_sequence)

    async def catch_up(self, run: ActiveRun, fresh: Progress) -> Progress:
        """Another replica may have carried the run on in between."""
        run_id = run.lease.run_id
        progress, heard_through, written_through = self._runs.pop(run_id, _Parked(fresh, 0, 0))

        def take(event: Event) -> None:
            if event.sequence > written_through or event.WhichOneof("kind") in NEWS:
                progress.take(event)

        run.log.heard_through = await self._events.read(run_id, REPLAYED, take, heard_through)
        return progress
