"""A run that is one task of another agent.

The message is recorded before it is sent, and the task's id as soon as it is known. A successor
who finds both follows the task. One who finds only the first cannot know, and sends nothing.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from agent_server.context.conversations import Conversations
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.store_pb2 import ReadRunRequest
from backstay.internal.store.v1.store_pb2_grpc import StoreServiceStub
from backstay.shared.network.connections import Connections
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.tasks import patiently, spawn

if TYPE_CHECKING:
    from agent_server.remote_agents.errand import Errand

_HANDOVER_SECONDS = 2


class RemoteEngine:
    def __init__(self, store: Peer, conversations: Conversations) -> None:
        self._conversations = conversations
        self._events = RunEvents(store, patient=True)
        self._read_run = partial(
            store.call, StoreServiceStub(store.channel).ReadRun, repeatable=True
        )
        self._connections = Connections()
        self._loading = asyncio.Lock()
        self._winding_up: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["RemoteEngine"]:
        async with aclosing(self._connections):
            yield self
            for task in self._winding_up:
                task.cancel()

    async def execute(self, run: ActiveRun) -> None:
        async with self._loading:
            errands = await asyncio.to_thread(import_module, "agent_server.remote_agents.errand")
        errand: Errand = errands.Errand(run, self._connections)
        if run.started is None:
            await self._events.read(run.lease.run_id, errands.KINDS, errand.recall)
        try:
            await errand.carry_on(self._conversations)
        except asyncio.CancelledError:
            # The lease outlasts this wait, so a handover can still record the task's id.
            await asyncio.wait([self._wind_up(run, errand)], timeout=_HANDOVER_SECONDS)
            raise
        except BackstayError as error:
            self._wind_up(run, errand, failed=error.code != Code.LEASE_LOST)
            raise

    def _wind_up(
        self, run: ActiveRun, errand: "Errand", *, failed: bool = False
    ) -> asyncio.Task[None]:
        """A run that has only changed hands keeps its task."""

        async def wind_up() -> None:
            if await errand.has_open_task() and (failed or await self._has_ended(run)):
                await errand.cancel()

        self._winding_up.add(task := spawn(wind_up()))
        task.add_done_callback(self._winding_up.discard)
        return task

    async def _has_ended(self, run: ActiveRun) -> bool:
        request = ReadRunRequest(run_id=run.lease.run_id)
        with suppress(BackstayError):  # It has been deleted.
            return bool(
                (await patiently(partial(self._read_run, request))).run.HasField("ended_at")
            )
        return True
