"""What the store tells Prometheus and the tracer."""

from collections.abc import Sequence

from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from backstay.shared import metrics, tracing
from backstay.shared.storage.database import Database
from session_store.ledger.state import Ledger

_BACKLOG = """
SELECT 'queued_run', count(*) FROM session_store.runs
WHERE status = 'accepted' AND blocked_by IS NULL
UNION ALL
SELECT kind, count(*) FROM session_store.work_items WHERE outcome IS NULL GROUP BY kind
"""


async def measure_backlog(database: Database) -> None:
    counts = {"approval": 0, "unknown_outcome": 0, "question": 0}
    counts.update((kind, count) for kind, count in await database.fetch(_BACKLOG))
    for kind, count in counts.items():
        metrics.BACKLOG.labels(kind).set(count)


def count_events(ledger: Ledger) -> None:
    for addition in ledger.additions.values():
        if addition.run.ended_at:
            code = addition.events[-1].run_failed.error.code
            metrics.RUNS_ENDED.labels(addition.run.status, code).inc()
        elif addition.events[0].HasField("run_resumed"):
            metrics.RUNS_RESUMED.inc()


def trace_changes(changes: Sequence[Change], outcomes: Sequence[Outcome], began_ns: int) -> None:
    for change, outcome in zip(changes, outcomes, strict=True):
        if change.traceparent:
            name = f"commit {change.WhichOneof('kind')}"
            tracing.past_span(name, change.traceparent, began_ns, code=outcome.error.code)
