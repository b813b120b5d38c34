"""The deliveries that a batch of changes owes to webhooks. They commit with it."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from backstay.shared.directory import Directory
from backstay.shared.ids import new_id
from backstay.shared.release import Webhook
from session_store.ledger.records import Kind, Run
from session_store.ledger.state import Ledger
from session_store.tables import Row, Table

WEBHOOK_DELIVERIES = Table(
    "webhook_deliveries", "id uuid, consumer text, tenant text, type text, run_id uuid, body text"
)

_OF_WORK_ITEMS: dict[str, str] = {
    Kind.APPROVAL: "approval.required",
    Kind.QUESTION: "question.asked",
    Kind.UNKNOWN_OUTCOME: "tool.outcome-unknown",
}


class Announcements:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._release_revision = 0
        self._by_tenant: dict[str, list[Webhook]] = {}

    async def rows(self, ledger: Ledger) -> list[Row]:
        if (revision := ledger.release_revision) != self._release_revision:
            release = await self._directory.judge(lambda guard: guard.release, at_least=revision)
            self._release_revision, self._by_tenant = revision, defaultdict(list)
            for webhook in release.webhooks.values():
                self._by_tenant[webhook.tenant].append(webhook)
        if not self._by_tenant:
            return []
        return [
            (new_id(), webhook.name, run.tenant, kind, run.id, _body(ledger, run, kind, facts))
            for run, kind, facts in _news(ledger)
            for webhook in self._by_tenant.get(run.tenant, ())
            if webhook.wants(kind, run.operation_key)
        ]


def _news(ledger: Ledger) -> Iterator[tuple[Run, str, dict[str, str]]]:
    for item in map(ledger.work_items.__getitem__, ledger.changed_work_items):
        if not item.outcome:  # An item is written twice: as it opens, and with its outcome.
            facts = {"workItemId": item.id, "toolKey": item.call.tool_key}
            facts["nodeId"] = item.call.node.node_id
            yield ledger.runs[item.run_id], _OF_WORK_ITEMS[item.kind], facts
    for addition in ledger.additions.values():
        run, last, origin = addition.run, addition.events[-1], addition.run.open_work.origin
        if run.ended_at and (origin is None or origin.is_job):  # A child's end is its parent's.
            yield run, f"run.{run.status}", {"errorCode": last.run_failed.error.code}


def _body(ledger: Ledger, run: Run, kind: str, facts: dict[str, str]) -> str:
    data = {
        "runId": run.id,
        "sessionId": run.session_id,
        "operationKey": run.operation_key,
        "tenant": run.tenant,
        "actorId": run.actor_id,
        **{name: value for name, value in facts.items() if value},
    }
    return msgspec.json.encode({"type": kind, "timestamp": ledger.now, "data": data}).decode()
