"""The runs that a run has started."""

from backstay.agent.v1 import delegation_pb2
from backstay.client.arguments import build
from backstay.client.calls import Call, Page, listing
from backstay.client.mirrors import convert, mirrors
from backstay.client.records import RunInfo
from backstay.client.usage import UsageTotal


@mirrors(delegation_pb2.GetRunUsageResponse)
class RunUsage:
    """`runs` is how many runs the total covers."""

    total: UsageTotal
    runs: int


def list_run_children(run_id: str, *, page_size: int | None = None) -> Call[Page[RunInfo]]:
    """Iterates over a run's own children, in the order that it started them."""
    return listing(delegation_pb2.ListRunChildrenRequest, "runs", run_id=run_id, limit=page_size)


def get_run_usage(run_id: str) -> Call[RunUsage]:
    """What a run and all its descendants have used so far."""
    return Call(build(delegation_pb2.GetRunUsageRequest, run_id=run_id), convert)
