"""Finds where a run stands, reading only the part of its session that is not in memory."""

from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache

from agent_server.context.history import History
from agent_server.context.holdings import Holdings, Withheld
from agent_server.context.replay import replay
from agent_server.context.room import reach_of
from agent_server.context.turn import Turn
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1 import context_pb2_grpc, store_pb2_grpc
from backstay.internal.store.v1.context_pb2 import FindTailRequest, ReadRangeRequest
from backstay.internal.store.v1.log_pb2 import Event
from backstay.internal.store.v1.store_pb2 import ReadSessionRequest, ReadSessionResponse
from backstay.shared.limits import MIB
from backstay.shared.release import Operation, Release
from backstay.shared.rpc.channel import Peer
from backstay.shared.runner.engine import ActiveRun
from backstay.shared.screening import USUAL_SCREEN, Screen
from backstay.shared.tasks import patiently

_CACHE_BYTES = 32 * MIB
_SESSION_OVERHEAD_BYTES = 4096
_TURN_OVERHEAD_BYTES = 400
# So few events are read without asking whether all are needed.
_FEW_EVENTS = 32
# Turns that a history cannot show take none of its room, and the search for others has to end.
_MOST_BYTES_READ = 32 * MIB


@dataclass(frozen=True, slots=True)
class Conversation:
    history: History
    turn: Turn
    screen: Screen = USUAL_SCREEN
    summarizing: bool = False  # The turn asks for a summary of the history.


class Conversations:
    def __init__(self, store: Peer) -> None:
        self._read_session = partial(
            store.call, store_pb2_grpc.StoreServiceStub(store.channel).ReadSession, repeatable=True
        )
        stub = context_pb2_grpc.ContextStoreServiceStub(store.channel)
        self._find_tail = partial(store.call, stub.FindTail, repeatable=True)
        self._read_range = partial(store.call, stub.ReadRange, repeatable=True)
        # A session has a history for each screen and reach that it is read with.
        self._histories: LRUCache[tuple[str, Screen, int], History] = LRUCache(
            _CACHE_BYTES, _weight
        )

    def in_memory(self, session_id: str, release: Release, operation: Operation) -> History | None:
        key = session_id, Screen.of(release, operation), reach_of(release, operation)
        return self._histories.get(key)

    async def of(self, run: ActiveRun, screen: Screen = USUAL_SCREEN) -> Conversation:
        lease, reach = run.lease, reach_of(run.release, run.operation)
        history = self._histories.get((lease.session_id, screen, reach)) or History(reach)
        if run.started is not None and history.through == lease.history_through:
            turn = Turn(lease.run_id, lease.started_sequence, screen)
            turn.apply(Event(run_started=run.started))
            return Conversation(history, turn, screen)

        while True:
            try:
                history, open_turn = await self._read_tail(history, run, screen)
                break
            except Withheld:
                history = History(reach, holdings=await _holdings(run))
        self._histories[lease.session_id, screen, reach] = history
        if open_turn is None or open_turn.run_id != lease.run_id:
            raise BackstayError(Code.LEASE_LOST, "The run has ended.")
        return Conversation(history, open_turn, screen)

    def remember(self, run: ActiveRun, conversation: Conversation) -> None:
        """After a completion. The store adds events to other endings, so those are read back."""
        history = conversation.history
        history.add(conversation.turn, run.log.last_sequence)
        self._histories[run.lease.session_id, conversation.screen, history.reach] = history

    async def _read_tail(
        self, known: History, run: ActiveRun, screen: Screen
    ) -> tuple[History, Turn | None]:
        """Skips what no request could use. The store can only estimate that, from stored sizes."""
        lease = run.lease
        request = FindTailRequest(
            session_id=lease.session_id,
            after=known.through,
            through=lease.history_through,
            size_bytes=known.reach * 9 // 8,
        )
        holdings = None
        while lease.history_through - known.through > _FEW_EVENTS:
            after = (await patiently(partial(self._find_tail, request))).after
            if after == request.after:
                break
            holdings = holdings or await _holdings(run)
            history = History(known.reach, after, holdings)
            turn = await self._catch_up(history, lease.session_id, screen)
            if history.is_full or request.size_bytes >= _MOST_BYTES_READ:
                await self._find_summary(history, lease.session_id, screen)
                return history, turn
            request.size_bytes *= 2
        return known, await self._catch_up(known, lease.session_id, screen)

    async def _find_summary(self, history: History, session_id: str, screen: Screen) -> None:
        """It is older than the turns that were read when no later one could be had."""
        if history.summary is None and 0 < (sequence := history.summary_shown) <= history.after:
            request = ReadRangeRequest(session_id=session_id, after=sequence - 1, through=sequence)
            page = await patiently(partial(self._read_range, request))
            replay(page.events, history, None, screen)

    async def _catch_up(self, history: History, session_id: str, screen: Screen) -> Turn | None:
        turn = None
        request = ReadSessionRequest(session_id=session_id, after=history.through)
        while True:
            page: ReadSessionResponse = await patiently(partial(self._read_session, request))
            turn = replay(page.events, history, turn, screen)
            if page.last:
                return turn
            request.after = page.events[-1].sequence


async def _holdings(run: ActiveRun) -> Holdings:
    return Holdings(await patiently(partial(run.forgetting.read_session, run.lease.session_id)))


def _weight(history: History) -> int:
    turns = history.size + len(history.turns) * _TURN_OVERHEAD_BYTES
    summary = 3 * len(history.summary.encoded) if history.summary else 0
    return min(_SESSION_OVERHEAD_BYTES + turns + summary + history.holdings.size, _CACHE_BYTES)
