"""The runner, before a store that answers when it is told to."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from backstay.internal.store.v1.changes_pb2 import Admit, Change, Lease, Outcome
from backstay.internal.store.v1.log_pb2 import Event, ModelRequested
from backstay.internal.store.v1.store_pb2 import CommitResponse
from backstay.shared.runner.runner import Runner
from backstay.shared.store.commits import CommitStream


class HeldStore(CommitStream):
    def __init__(self):
        super().__init__(Mock())
        self.asked, self.may_answer = asyncio.Event(), asyncio.Event()
        self.events = []

    async def _exchange(self, request):
        self.asked.set()
        await self.may_answer.wait()
        return CommitResponse(outcomes=map(self._outcome, request.changes))

    def _outcome(self, change):
        self.events += [name.name for each in change.append.events for name, _ in each.ListFields()]
        lease = Lease(run_id=change.run_id, operation_key="chat", epoch=1, started_sequence=1)
        return Outcome(lease=lease if change.HasField("admit") else None)


async def test_a_run_with_a_head_start_goes_on_when_its_caller_leaves_during_the_admission():
    store, executions = HeldStore(), asyncio.Queue()

    async def execute(run):
        executions.put_nowait(asyncio.current_task())
        await run.log.commit(Event(model_requested=ModelRequested()))
        await run.complete()

    release = SimpleNamespace(operations={"chat": SimpleNamespace(engine="plain")})
    directory = SimpleNamespace(release=AsyncMock(return_value=release))
    engines = {"plain": SimpleNamespace(execute=execute)}
    runner = Runner(Mock(), store, directory, engines, capacity=1, foresee=lambda *_: 0)

    async with store.running(), asyncio.timeout(30):
        admission = Change(run_id="run", admit=Admit(operation_key="chat"))
        caller = asyncio.create_task(runner.admit(admission))
        execution = await executions.get()
        await store.asked.wait()
        caller.cancel()
        await asyncio.wait([caller])
        store.may_answer.set()
        await asyncio.wait([execution])
        while runner.holds("run"):  # noqa: ASYNC110
            await asyncio.sleep(0)

    assert caller.cancelled()
    assert store.events == ["model_requested", "run_completed"]
    assert executions.empty()
    assert runner.active_by_operation["chat"] == 0
