"""Messages that a user adds to an engine's turn."""

import asyncio
import secrets
from collections.abc import Callable

from agent_server.context.turn import Turn
from agent_server.engines.adapters.contract import Adapter, Prompt
from agent_server.engines.steps import Steps
from agent_server.engines.supervision import Supervision
from backstay.agent.v1.events_pb2 import SteerDelivered
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.rpc.channel import Peer
from backstay.shared.run_events import RunEvents
from backstay.shared.runner.engine import ActiveRun


class Steering:
    """Engines do not always say that a message came too late. So each carries a mark, and is
    owed until that has been seen on its way to the model.
    """

    def __init__(
        self,
        store: Peer,
        run: ActiveRun,
        turn: Turn,
        steps: Steps,
        supervision: Supervision,
        screened: Callable[[str], str],
    ) -> None:
        self._events = RunEvents(store, patient=True)
        self._run = run
        self._turn = turn
        self._steps = steps
        self._supervision = supervision
        self._screened = screened
        self._adapter: Adapter | None = None  # Set while it is working on a prompt.
        self._owed: dict[str, str] = {}  # By mark.
        self._handing: list[asyncio.Task[None]] = []
        self._through = self._heard = 0
        turn.waiting_steers.clear()  # They are read again here.

    def begin(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._supervision.start(self._follow(), owed=False)

    async def end(self) -> None:
        """To some engines, each message is a prompt of its own."""
        self._adapter = None
        while self._handing:
            await self._supervision.watch(asyncio.wait([self._handing.pop()]))

    def note_request(self, body: bytes) -> None:
        self._owed = {mark: each for mark, each in self._owed.items() if mark.encode() not in body}

    def take_owed(self) -> list[str]:
        owed, self._owed = self._owed, {}
        return list(owed.values())

    async def deliver(self) -> None:
        """The store then lets the run ask its model, or complete."""
        await self._hand_on()
        await self._record()

    async def _follow(self) -> None:
        while True:
            await self._steps.news.after(self._heard)
            self._heard = self._run.log.news
            await self._hand_on()
            self._supervision.start(self._record())

    async def _hand_on(self) -> None:
        await self._events.read(
            self._run.lease.run_id, ["steer_received"], self._take, self._through
        )

    def _take(self, event: Event) -> None:
        if event.sequence > self._through:  # Two may be reading.
            self._through, mark = event.sequence, secrets.token_hex(4)
            self._turn.apply(event)
            self._owed[mark] = self._screened(event.steer_received.message)
            if self._adapter:
                self._handing.append(self._supervision.start(self._steer(self._adapter, mark)))

    async def _steer(self, adapter: Adapter, mark: str) -> None:
        if await adapter.steer(Prompt(self._owed[mark], f"(Added to this turn, as {mark}.)\n")):
            self._owed.pop(mark, None)

    async def _record(self) -> None:
        async with self._steps.between:
            delivered = [Event(steer_delivered=SteerDelivered()) for _ in self._turn.waiting_steers]
            self._run.log.add(*delivered)
            self._turn.apply(*delivered)
