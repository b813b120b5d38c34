"""The graph of a workflow's run, and signals for it."""

from backstay.agent.v1 import workflows_pb2
from backstay.client.arguments import build, encode_json
from backstay.client.calls import Call, Page, field_of, listing
from backstay.client.mirrors import mirrors
from backstay.client.records import NodeState, RunInfo


@mirrors(workflows_pb2.GraphNode)
class GraphNode:
    """`steps` is how often the run has reached it."""

    node_id: str
    node_type: str
    next: tuple[str, ...]
    body_start: str | None
    state: NodeState
    steps: int
    error_code: str | None


def get_run_graph(run_id: str, *, page_size: int | None = None) -> Call[Page[GraphNode]]:
    """Iterates over the nodes of a workflow's run, each with its state."""
    return listing(workflows_pb2.GetRunGraphRequest, "nodes", run_id=run_id, limit=page_size)


def signal_run(
    run_id: str, name: str, value: object = None, *, idempotency_key: str | None = None
) -> Call[RunInfo]:
    """Sends a signal. The same key, or without one the same value, counts once."""
    request = build(
        workflows_pb2.SignalRunRequest,
        run_id=run_id,
        name=name,
        value_json=encode_json("value", value),
        idempotency_key=idempotency_key,
    )
    return Call(request, field_of("run"))
