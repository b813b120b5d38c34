"""Which faults there are, the order in which a seed deals them, and how each is carried out."""

import asyncio
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

from backstay.local.services import ESSENTIAL, Service
from tests.faults.cluster import PATIENCE_SECONDS, POSTGRES, Replica, until
from tests.faults.moments import MOMENTS, RARE

_ACTIONS = {"kill -9": Replica.kill, "SIGTERM": Replica.terminate, "freeze": Replica.freeze}
_HOLDERS = (Service.AGENT_SERVER, Service.SESSION_STORE, Service.TOOL_HOST)
KINDS = [
    *itertools.product(("kill -9", "SIGTERM"), (*ESSENTIAL, POSTGRES)),
    *itertools.product(("freeze",), _HOLDERS),
]
# After one round of every kind, those with most to lose come up more often.
_FAVOURED = [*(("kill -9", each) for each in (*_HOLDERS, POSTGRES)), ("freeze", _HOLDERS[0])]

# Most outlast a lease. The longest outlasts a call's deadline too.
_FREEZE_SECONDS = (2, 4.5, 4.5, 6, 6, 11)
_RARE_WAIT_SECONDS = 5
_AT_ONCE = 3


@dataclass(eq=False)
class Fault:
    action: str
    service: str
    moment: tuple
    seconds: float  # Of a freeze.
    replicas: list
    fired: asyncio.Event = field(default_factory=asyncio.Event)

    def fire(self, serving):
        """When nobody can tell which replica has the run in hand, it hits both."""
        if serving is not None:
            self.replicas = [self.replicas[serving]]
        for replica in self.replicas:
            _ACTIONS[self.action](replica)
        self.fired.set()


class Faults:
    def __init__(self, seed, cluster, triggers):
        self._chance = random.Random(f"faults {seed}")
        self._cluster = cluster
        self._triggers = triggers
        self._families = self._chance.sample(list(MOMENTS), len(MOMENTS))
        self._kinds = self._chance.sample(KINDS, len(KINDS))
        self._deck = list(self._kinds)
        self._dealt = Counter()
        self._under_fault = set()
        self.hit = []

    def have_covered(self, count):
        kinds = {(fault.action, fault.service) for fault in self.hit}
        return len(self.hit) >= count and len(kinds) == len(KINDS)

    async def inflict_until(self, is_enough, is_due):
        """Faults on different services overlap."""

        async def inflict_one_by_one():
            while not is_enough():
                if is_due() and (fault := self._deal()):
                    self._under_fault.add(fault.service)
                    await self._inflict(fault)
                    self._under_fault.remove(fault.service)
                await asyncio.sleep(self._chance.uniform(0.2, 1.5))

        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(inflict_one_by_one())

    def _deal(self):
        """Each kind goes through the families in turn, and takes a moment that is least used."""
        if not self._deck:
            self._deck = self._chance.sample(KINDS + _FAVOURED, len(KINDS + _FAVOURED))
        kind = next((kind for kind in self._deck if kind[1] not in self._under_fault), None)
        if kind is None:
            return None
        self._deck.remove(kind)
        first = not self._dealt[kind]
        family = self._families[(self._kinds.index(kind) + self._dealt[kind]) % len(MOMENTS)]
        members = [each for each in MOMENTS[family] if not (first and each in RARE)]
        self._chance.shuffle(members)
        moment = family, min(members, key=lambda each: self._dealt[family, each])
        self._dealt.update([kind, moment])
        seconds = 4.5 if first else self._chance.choice(_FREEZE_SECONDS)
        return Fault(*kind, moment, seconds, self._cluster.replicas[kind[1]])

    async def _inflict(self, fault):
        await until(lambda: all(replica.serving for replica in fault.replicas))
        rare = fault.moment[1] in RARE
        self._triggers.armed.append(fault)
        try:
            await asyncio.wait_for(
                fault.fired.wait(), _RARE_WAIT_SECONDS if rare else PATIENCE_SECONDS
            )
        except TimeoutError:
            if not fault.fired.is_set():
                self._triggers.armed.remove(fault)
                if rare:
                    return
                raise TimeoutError(f"The load never reached {fault.moment}.") from None
        self.hit.append(fault)
        if fault.action == "freeze":
            await asyncio.sleep(fault.seconds)
            for replica in fault.replicas:
                replica.wake()
        await until(lambda: all(replica.serving for replica in fault.replicas))
