"""How proposals are gathered into batches."""

import asyncio
from unittest.mock import Mock

import pytest

from backstay.internal.store.v1.changes_pb2 import Change, Lease, Outcome
from backstay.internal.store.v1.store_pb2 import CommitResponse
from backstay.shared.runner.run_log import RunLog
from backstay.shared.store.commits import CommitStream


class NotingStore(CommitStream):
    def __init__(self):
        super().__init__(Mock())
        self.batches = asyncio.Queue()

    async def _exchange(self, request):
        self.batches.put_nowait([change.run_id for change in request.changes])
        return CommitResponse(outcomes=[Outcome()] * len(request.changes))

    async def take(self, count):
        batches = []
        async with asyncio.timeout(30):
            while sum(map(len, batches)) < count:
                batches.append(await self.batches.get())
        return batches


@pytest.mark.parametrize(("runs", "largest"), [(64, 64), (200, 64), (1000, 250)])
async def test_further_text_leaves_in_small_batches_and_in_turn(runs, largest):
    store, run_ids = NotingStore(), [str(number) for number in range(runs)]
    logs = [RunLog(store, Lease(run_id=run_id)) for run_id in run_ids]
    async with store.running():
        for text in ("It has", " shipped."):
            for log in logs:
                log.add_text("step-1", text)
            batches = await store.take(runs)

    assert [run_id for batch in batches for run_id in batch] == run_ids
    assert max(map(len, batches)) == largest


async def test_changes_that_are_waited_for_leave_together():
    store = NotingStore()
    async with store.running():
        await asyncio.gather(*(store.commit(Change()) for _ in range(300)))
    assert len(await store.take(300)) == 1
