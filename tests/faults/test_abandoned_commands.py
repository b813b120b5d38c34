"""A command's start is refused after its caller has gone, as when a run is cancelled."""

import asyncio
import gc

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import CommandCall
from backstay.internal.tools.v1.tools_pb2 import Grant
from tool_host.commands import Commands


class LateRefusal:
    def __init__(self, error):
        self.error, self.asked, self.due = error, asyncio.Event(), asyncio.Event()

    async def commit(self, change, *, patient):
        self.asked.set()
        await self.due.wait()
        raise self.error()


async def abandon_a_start(error):
    store = LateRefusal(error)
    commands = Commands(store, "worker")
    caller = asyncio.create_task(commands.run(Grant(), "call", CommandCall(), 0, execute=None))
    await store.asked.wait()
    caller.cancel()
    await asyncio.wait([caller])
    del caller
    store.due.set()
    await commands.let_finish()
    gc.collect()


async def test_a_refusal_that_nobody_waits_for_is_no_error(caplog):
    await abandon_a_start(lambda: BackstayError(Code.LEASE_LOST, "The run has ended."))

    assert caplog.records == []


async def test_a_bug_that_nobody_waits_for_is_logged(caplog):
    await abandon_a_start(ZeroDivisionError)

    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
