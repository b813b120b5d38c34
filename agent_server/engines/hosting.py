"""Gives a prepared run to an engine. It is imported on first use, with the protocols' libraries."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from agent_server.context.conversations import Conversation
from agent_server.context.withholding import commit_request
from agent_server.engines.adapters.contract import Adapter
from agent_server.engines.adapters.mock import MockAdapter
from agent_server.engines.berths import Berth, Berths
from agent_server.engines.briefing import brief
from agent_server.engines.endpoint import Endpoint
from agent_server.engines.installed import Installed
from agent_server.engines.launching import new_adapter
from agent_server.engines.profiles.launch import Site
from agent_server.engines.provenance import Provenance
from agent_server.engines.turn import EngineTurn, Services
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import EngineEngaged, Event
from backstay.shared.engines import ENGINES, Registered
from backstay.shared.http import serve_socket
from backstay.shared.ids import new_token
from backstay.shared.models import tool_alias
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.sandbox.programs import Program
from backstay.shared.scratch import locked_folder, remove
from backstay.shared.tasks import repeating

_MOST_MOCKS = 1000  # They take no process.
_REVIEW_SECONDS = 1
_NEARLY_FULL = 0.7  # Of the deployment's window.


class Host:
    def __init__(self, services: Services, installed: Installed, most: int, idle: float) -> None:
        self._services = services
        self._installed = installed
        self._folder, _ = locked_folder("engines")  # For as long as this process lasts.
        self._socket: Path = self._folder / "socket"
        self._berths = Berths(self._folder, most, idle)
        self._mocks = Berths(self._folder, _MOST_MOCKS, idle)

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Host"]:
        listener = socket.create_server(str(self._socket), family=socket.AF_UNIX)
        async with serve_socket(Endpoint(self._berths.holder_of), listener, grace_seconds=1):
            try:
                async with repeating(self._clear_the_withdrawn, pause=_REVIEW_SECONDS):
                    yield self
            finally:
                await self._berths.close()
                await self._mocks.close()
                await asyncio.to_thread(remove, self._folder)

    async def converse(self, run: ActiveRun, conversation: Conversation) -> None:
        engine = ENGINES[run.operation.engine]
        if conversation.turn.is_engaged:
            message = (
                f"The engine {engine.name} was lost with its agent server. "
                "Its turn is not repeated, since it may have acted."
            )
            raise BackstayError(Code.ENGINE_INTERRUPTED, message)
        program = await self._installed.find(engine)
        # Whatever is withheld from here on, its files and its memory may repeat.
        lineage = run.operation.key, conversation.screen, conversation.history.holdings.bounds
        depth = len(run.lease.delegation.ancestors)
        berths = self._berths if program else self._mocks
        async with berths.occupied(run.lease.session_id, lineage, depth) as berth:
            engaged = Event(engine_engaged=EngineEngaged(engine=engine.name))
            briefing = await commit_request(
                run,
                conversation,
                lambda guard: ([engaged], brief(engine, run, conversation, guard)),
            )
            run.log.can_move = False
            turn = EngineTurn(self._services, engine, run, conversation, briefing)
            try:
                await self._take(engine, program, run, berth, turn)
            finally:
                berth.turn, turn.is_open = None, False
                berth.provenance = Provenance(run, conversation)
                await turn.supervision.stop()

    async def _clear_the_withdrawn(self) -> None:
        await self._berths.clear_the_withdrawn()
        await self._mocks.clear_the_withdrawn()

    async def _take(
        self,
        engine: Registered,
        program: Program | None,
        run: ActiveRun,
        berth: Berth,
        turn: EngineTurn,
    ) -> None:
        briefing, deployment = turn.briefing, turn.briefing.deployment
        terms = engine, program, deployment, briefing.tools, briefing.callers
        is_full = berth.context_tokens > _NEARLY_FULL * deployment.context_tokens
        adapter, berth.turn = berth.adapter, turn
        if (berth.terms, berth.through) != (terms, run.lease.history_through):
            adapter = None
        if adapter and adapter.is_alive and (not is_full or await _compact(engine, adapter, turn)):
            prompt = briefing.prompt(berth.instructions)
        else:
            await berth.end_process()
            adapter = berth.adapter = self._adapter(engine, program, berth, turn)
            await turn.supervision.watch(adapter.open())
            prompt = briefing.prompt(None)

        await turn.take(adapter, prompt)
        berth.terms, berth.through = terms, run.log.last_sequence
        berth.instructions = briefing.instructions
        reported = "context_statistics" in engine.capabilities and adapter.context_tokens
        berth.context_tokens = reported or turn.models.context_tokens

    def _adapter(
        self, engine: Registered, program: Program | None, berth: Berth, turn: EngineTurn
    ) -> Adapter:
        if program is None:
            return MockAdapter(berth.open_turn)
        berth.token, deployment = new_token(), turn.briefing.deployment
        aliases = [tool_alias(each.key) for each in turn.briefing.tools]
        site = Site(berth.token, deployment.model, deployment.context_tokens, aliases)
        return new_adapter(engine.name, program, site, berth.folder, self._socket, berth.open_turn)


async def _compact(engine: Registered, adapter: Adapter, turn: EngineTurn) -> bool:
    """Whether it did. If not, a new process will do."""

    async def attempt() -> bool:
        try:
            await adapter.compact()
        except BackstayError:
            return False
        adapter.context_tokens = None
        return True

    return "compact" in engine.capabilities and await turn.supervision.watch(attempt())
