"""Reading a session back. The store is a list here, so that pages can end anywhere."""

import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_server.context.conversations import Conversations
from backstay.agent.v1.events_pb2 import RunCancelled
from backstay.errors import BackstayError
from backstay.internal.store.v1.changes_pb2 import Lease
from backstay.internal.store.v1.log_pb2 import Event
from backstay.internal.store.v1.store_pb2 import ReadSessionResponse
from tests.agent.events import completed, ended_runs, responded, started, turn_of
from tests.agent.test_request import OPERATION, RELEASE

STUB_KINDS = ("unary_unary", "unary_stream", "stream_stream")
CANCELLED = Event(run_cancelled=RunCancelled())


class Session:
    def __init__(self, page_size=100):
        self.events, self.events_read, self._page_size = [], 0, page_size
        self.channel = SimpleNamespace(**dict.fromkeys(STUB_KINDS, lambda *_, **__: None))

    def write(self, run_id, *events):
        for event in events:
            self.events.append(Event(run_id=run_id, sequence=len(self.events) + 1))
            self.events[-1].MergeFrom(event)

    async def call(self, _, request, **__):
        page = self.events[request.after :][: self._page_size]
        self.events_read += len(page)
        return ReadSessionResponse(events=page, last=len(page) < self._page_size)

    def claimed(self, run_id):
        lease = Lease(run_id=run_id, session_id="session")
        return SimpleNamespace(lease=lease, started=None, release=RELEASE, operation=OPERATION)


@given(st.tuples(*map(ended_runs, "abc")), st.integers(1, 6))
def test_each_run_finds_the_turns_before_it_and_rereads_no_ended_one(runs, page_size):
    session, turns = Session(page_size), []
    conversations = Conversations(session)

    for run_id, (first, *events, last) in zip("abc", runs, strict=True):
        session.write(run_id, first)
        session.write("queued", CANCELLED)
        for finder in (conversations, Conversations(session)):
            read_before = session.events_read
            found = asyncio.run(finder.of(session.claimed(run_id)))
            assert found.history.window(10**6).turns == turns
            assert found.turn.encode("main") == turn_of(first).encode("main")
            if finder is conversations and run_id == "c":
                since = [event for event in session.events if event.run_id != "a"]
                assert session.events_read - read_before < len(since)
        session.write(run_id, *events, last)
        turns += filter(None, [turn_of(first, *events).encode_ended(last.run_failed.error.code)])


async def test_a_run_that_is_under_way_carries_on_from_its_open_calls():
    session = Session()
    session.write("run", started("Hi"), responded(call_ids="ab"), completed("a"))

    turn = (await Conversations(session).of(session.claimed("run"))).turn

    assert (turn.steps, [call.tool_call_id for call in turn.open_calls]) == (1, ["b"])


async def test_a_run_that_has_ended_does_not_take_the_next_ones_turn():
    session = Session()
    session.write("run", started("Hi"), CANCELLED)
    session.write("next", started("Hi again"))

    with pytest.raises(BackstayError, match="LEASE_LOST"):
        await Conversations(session).of(session.claimed("run"))


async def test_an_event_from_a_later_version_is_not_skipped():
    session = Session()
    session.write("run", started("Hi"), Event())

    with pytest.raises(BackstayError, match="RELEASE_INCOMPATIBLE"):
        await Conversations(session).of(session.claimed("run"))
