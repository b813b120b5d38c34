"""The person who settles unknown outcomes, truthfully, from the tools' journal."""

import asyncio
from collections import Counter

from tests.faults.cluster import until
from tests.faults.model import result_of

# A woken tool host may hold leave to start a command, and no journal shows that until it does.
_AFTER_WAKING_SECONDS = 3


class Settler:
    def __init__(self, admin, journal):
        self._admin = admin
        self._journal = journal
        self._seen = set()
        self.outcomes = Counter()

    async def settle_until(self, done):
        async with asyncio.TaskGroup() as group:
            while not done.is_set():
                for item in await self._admin.work_items():
                    if item["kind"] == "unknown-outcome" and item["workItemId"] not in self._seen:
                        self._seen.add(item["workItemId"])
                        group.create_task(self._settle(item))
                await asyncio.sleep(0.5)

    async def _settle(self, item):
        item_id, order = item["workItemId"], item["arguments"]["order"]
        if not self._journal.count(order, "took effect"):
            await self._rule_out_a_late_effect(order)
        if self._journal.count(order, "took effect"):
            outcome, fields = "happened", {"result": result_of(order)}
        elif (await self._admin.call("GET", f"/api/agent/runs/{item['runId']}")).get("endedAt"):
            outcome, fields = "fail", {}
        else:
            outcome, fields = "retry", {}
            self._journal.retries[order] += 1
        if await self._admin.decide(item_id, outcome, **fields):
            self.outcomes[outcome] += 1
        else:  # A receipt came, or the run ended. In that case it is still listed.
            self.outcomes["overtaken"] += 1
            self._journal.retries[order] -= outcome == "retry"
            self._seen.remove(item_id)

    async def _rule_out_a_late_effect(self, order):
        hosts = self._journal.tool_hosts
        await until(lambda: not any(host.frozen for host in hosts))
        await asyncio.sleep(_AFTER_WAKING_SECONDS)

        def is_running():
            living = {host.process.pid for host in hosts}
            entries = self._journal.entries.get(order)
            return entries and entries[-1].phase == "started" and entries[-1].pid in living

        await until(lambda: not is_running())
