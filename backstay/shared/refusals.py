"""Records the calls that were refused to an authenticated actor.

They never touch the commit stream. However many there are, a replica makes one write at a time and
a few dozen a second, in which equal refusals share a record.
"""

import asyncio
import time
from collections import Counter
from typing import Any, NamedTuple

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared import metrics
from backstay.shared.audit import REFUSALS, Auditor
from backstay.shared.directory import Directory
from backstay.shared.guard import Actor
from backstay.shared.rpc.channel import Peer
from backstay.shared.tasks import Batcher

_SECONDS_BETWEEN_WRITES = 0.025
# What a record's column can hold.
_MOST_TIMES = 2**15
_FAILURES = (Code.RUNTIME_UNAVAILABLE, Code.INTERNAL)


class _Refusal(NamedTuple):
    tenant: str
    actor_id: str
    name: str
    target: str
    code: str


class Refusals:
    def __init__(self, store: Peer, directory: Directory) -> None:
        self._auditor = Auditor(store)
        self._directory = directory
        self._batcher = Batcher(self._write)
        self._next_write = 0.0

    async def record(self, caller: Actor, rpc: str, request: Any, code: str) -> None:
        """The call is refused whether or not this works."""
        try:
            if rpc == "CreateRun" and code not in _FAILURES:
                # A key that names no operation is only something that the caller typed.
                key = request.operation_key
                known = await self._directory.judge(lambda guard: key in guard.release.operations)
                name, target = "run.create", key if known else ""
            elif code in REFUSALS:
                name, target = "api.call", rpc
            else:
                return
            await self._batcher.submit(_Refusal(caller.tenant, caller.id, name, target, code))
        except BackstayError:
            metrics.UNRECORDED_REFUSALS.inc()

    async def _write(self, refusals: list[_Refusal]) -> list[None]:
        await asyncio.sleep(max(0, self._next_write - time.monotonic()))
        self._next_write = time.monotonic() + _SECONDS_BETWEEN_WRITES
        await self._auditor.record(
            *(
                Action(**refusal._asdict(), repeats=min(times - done, _MOST_TIMES) - 1)
                for refusal, times in Counter(refusals).items()
                for done in range(0, times, _MOST_TIMES)
            )
        )
        return [None] * len(refusals)
