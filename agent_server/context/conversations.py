"""Finds where a run stands, reading only the part of its session that is not in memory."""

from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache

from agent_server.context.history import History
from agent_server.context.holdings import Holdings, Withheld
from agent_server.context.turn import Turn
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import store_pb2_grpc
from backstay.internal.store.v1.log_pb2 import Event
from backstay.internal.store.v1.store_pb2 import ReadSessionRequest, ReadSessionResponse
from backstay.shared.limits import MIB
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import USUAL_SCREEN, Screen
from backstay.shared.tasks import patiently

_CACHE_BYTES = 32 * MIB
_SESSION_OVERHEAD_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Conversation:
    history: History
    turn: Turn
    screen: Screen = USUAL_SCREEN


class Conversations:
    def __init__(self, store: Peer) -> None:
        self._read_session = partial(
            store.call, store_pb2_grpc.StoreServiceStub(store.channel).ReadSession, repeatable=True
        )
        # A session has a history for each screen that it is read through.
        self._histories: LRUCache[tuple[str, Screen], History] = LRUCache(
            _CACHE_BYTES,
            lambda history: history.size + history.holdings.size + _SESSION_OVERHEAD_BYTES,
        )

    async def of(self, run: ActiveRun, screen: Screen = USUAL_SCREEN) -> Conversation:
        lease = run.lease
        history = self._histories.get((lease.session_id, screen)) or History()
        if run.started is not None and history.through == lease.history_through:
            turn = Turn(lease.run_id, lease.started_sequence, screen)
            turn.apply(Event(run_started=run.started))
            return Conversation(history, turn, screen)

        while True:
            try:
                open_turn = await self._catch_up(history, lease.session_id, screen)
                break
            except Withheld:
                loaded = await patiently(partial(run.forgetting.read_session, lease.session_id))
                history = History(Holdings(loaded))
        self._histories[lease.session_id, screen] = history
        if open_turn is None or open_turn.run_id != lease.run_id:
            raise BackstayError(Code.LEASE_LOST, "The run has ended.")
        return Conversation(history, open_turn, screen)

    def remember(self, run: ActiveRun, conversation: Conversation) -> None:
        """After a completion. The store adds events to other endings, so those are read back."""
        conversation.history.add(conversation.turn, run.log.last_sequence)
        self._histories[run.lease.session_id, conversation.screen] = conversation.history

    async def _catch_up(self, history: History, session_id: str, screen: Screen) -> Turn | None:
        turn = None
        request = ReadSessionRequest(session_id=session_id, after=history.through)
        while True:
            page: ReadSessionResponse = await patiently(partial(self._read_session, request))
            for event in history.holdings.shown(page.events):
                kind = event.WhichOneof("kind")
                if kind is None:
                    message = "A later version of Backstay wrote to this session. Upgrade."
                    raise BackstayError(Code.RELEASE_INCOMPATIBLE, message)
                if kind == "run_started":
                    turn = Turn(event.run_id, event.sequence, screen)
                if turn is None or event.run_id != turn.run_id:
                    continue  # The ending of a run that never left the queue.
                if kind in ("run_completed", "run_failed", "run_cancelled"):
                    history.add(turn, event.sequence, event.run_failed.error.code)
                    turn = None
                else:
                    turn.apply(event)
            if page.last:
                return turn
            request.after = page.events[-1].sequence
