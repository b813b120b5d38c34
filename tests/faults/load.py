"""People who hold conversations, approve, cancel and interrupt. The seed says what each does."""

import asyncio
import itertools
import random
from dataclasses import dataclass, field

from tests.faults.cluster import PATIENCE_SECONDS
from tests.faults.model import Directive

_MOST_SESSIONS_AT_ONCE = 200
_SHAPES = [
    {},
    {"words": 20, "pause": 0.04},
    {"rounds": [["look"]]},
    {"rounds": [["charge"]]},
    {"rounds": [["ship"]], "pause": 0.03},
    {"rounds": [["look", "charge", "ship"]]},
    {"rounds": [["look"], ["ship"], ["charge"]]},
    {"rounds": [["refund"]]},
    {"rounds": [["ship", "refund", "charge"]]},
]


@dataclass
class Turn:
    directive: Directive
    # When it is sent: `wait` for the turn before to end, or at once to `queue` or `interrupt`.
    sending: str = "wait"
    sent_twice: bool = False
    decision: str = "approved"
    cancel_after_events: int | None = None
    interrupted: bool = False

    run_ids: list = field(default_factory=list)  # Every answer that its key ever got.
    events: list = field(default_factory=list)
    replayed: list | None = None
    output: dict | None = None

    @property
    def name(self):
        return self.directive.name

    @property
    def ending(self):
        return self.events[-1]["type"] if self.events else None


@dataclass
class Session:
    client: object
    turns: list
    id: str | None = None
    failed: bool = False

    async def send(self, turn):
        if_busy = "interrupt" if turn.sending == "interrupt" else "queue"
        turn.run_ids.append(await self.client.start(turn.directive, self.id, if_busy))


def plan_turns(chance, session_number):
    turns = [
        Turn(
            Directive(f"s{session_number}t{number}", **chance.choice(_SHAPES)),
            sending=chance.choices(["wait", "queue", "interrupt"], [7, 2, 1])[0],
            sent_twice=chance.random() < 0.1,
            decision=chance.choices(["approved", "rejected"], [3, 1])[0],
            cancel_after_events=chance.randint(1, 6) if chance.random() < 0.1 else None,
        )
        for number in range(chance.randint(2, 6))
    ]
    overtaken = False
    for turn, following in reversed(list(itertools.pairwise(turns))):
        overtaken = following.sending == "interrupt" or (overtaken and following.sending == "queue")
        turn.interrupted = overtaken
    return turns


class Load:
    def __init__(self, seed, clients, approver, journal, triggers):
        self._chance = random.Random(f"load {seed}")
        self._clients = clients
        self._approver = approver
        self._journal = journal
        self._triggers = triggers
        self.sessions = []
        self.failures = []
        self.ended = 0

    @property
    def turns(self):
        return [turn for session in self.sessions for turn in session.turns]

    async def converse_until(self, is_enough, runs_per_second):
        """New sessions keep coming while others stall, so that every fault finds runs to hit."""
        room = asyncio.Semaphore(_MOST_SESSIONS_AT_ONCE)
        async with asyncio.TaskGroup() as group:
            while not is_enough():
                await room.acquire()
                turns = plan_turns(self._chance, len(self.sessions))
                session = Session(self._chance.choice(self._clients), turns)
                self.sessions.append(session)
                task = group.create_task(self._noting_failure(self._converse, session))
                task.add_done_callback(lambda _: room.release())
                await asyncio.sleep(len(turns) / runs_per_second)

    async def come_back(self):
        """Every session takes another turn, sends every key again, and reads its log anew."""
        waiting = iter(enumerate(self.sessions))

        async def visit(session):
            for turn in session.turns:
                await session.send(turn)
                turn.replayed = [event async for event in session.client.events(turn.run_ids[0])]

        async def work():
            for number, session in waiting:
                session.turns.append(Turn(Directive(f"s{number}last")))
                await self._noting_failure(self._take_turns, session, session.turns[-1:])
                await self._noting_failure(visit, session)

        await asyncio.gather(*(work() for _ in range(32)))

    async def _noting_failure(self, act, session, *arguments):
        if session.failed:  # It may be stuck, and waiting for it again would show nothing new.
            return
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await act(session, *arguments)
        except Exception as error:
            session.failed = True
            self.failures.append(f"the session of {session.turns[0].name}: {error!r}")

    async def _converse(self, session):
        session.id = await session.client.create_session()
        await self._take_turns(session, session.turns)

    async def _take_turns(self, session, turns):
        async with asyncio.TaskGroup() as group:
            watching = []
            for turn in turns:
                if turn.sending == "wait":
                    await asyncio.gather(*watching)
                elif turn.sending == "interrupt":
                    await asyncio.sleep(0.1)  # Far enough in to find a stream or a tool going.
                await asyncio.gather(*(session.send(turn) for _ in range(1 + turn.sent_twice)))
                self._triggers.turn_names[turn.run_ids[0]] = turn.name
                watching.append(group.create_task(self._watch(session.client, turn, group)))

    async def _watch(self, client, turn, group):
        run_id = turn.run_ids[0]
        async for event in client.events(run_id):
            turn.events.append(event)
            self._triggers.reach("client sees", event["type"], turn.name)
            if len(turn.events) == turn.cancel_after_events:
                group.create_task(client.cancel(run_id))
            if event["type"] == "approval.required":
                group.create_task(self._decide(turn, event["workItemId"]))
        self.ended += 1
        turn.output = await client.output(run_id)

    async def _decide(self, turn, work_item_id):
        await asyncio.sleep(0.05)  # Time for a command that does not wait to give itself away.
        if turn.decision == "approved":
            self._journal.approved_turns.add(turn.name)
        await self._approver.decide(work_item_id, turn.decision)
