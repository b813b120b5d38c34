"""Runs, what they recorded, and the work items that they wait for."""

from backstay.agent.v1 import (
    contexts_pb2,
    delegation_pb2,
    operations_pb2,
    runs_pb2,
    trajectories_pb2,
    work_items_pb2,
    workflows_pb2,
)
from gateway.routes.route import Route, rpcs_of

EVENTS_PATH = "/api/agent/runs/{run_id}/events"

_OPERATIONS = rpcs_of(operations_pb2)
_RUNS = rpcs_of(runs_pb2)
_TRAJECTORIES = rpcs_of(trajectories_pb2)
_CONTEXTS = rpcs_of(contexts_pb2)
_WORKFLOWS = rpcs_of(workflows_pb2)
_DELEGATION = rpcs_of(delegation_pb2)
_WORK_ITEMS = rpcs_of(work_items_pb2)

ROUTES = [
    Route(
        "GET",
        "/api/agent/operations",
        _OPERATIONS["ListOperations"],
        "List the operations that you may run, with their schemas.",
    ),
    Route(
        "GET",
        "/api/agent/operations/{operation_key}",
        _OPERATIONS["GetOperation"],
        "Read an operation that you may run.",
        body_field="operation",
    ),
    Route(
        "POST",
        "/api/agent/runs",
        _RUNS["CreateRun"],
        "Start a run. The same actor, key and body give the same run.",
        status=202,
        required=("operation_key", "input_json"),
        headers={"idempotency_key": "Idempotency-Key"},
        body_field="run",
        links={"eventsUrl": lambda run: EVENTS_PATH.format(run_id=run["runId"])},
    ),
    Route("GET", "/api/agent/runs", _RUNS["ListRuns"], "List the runs that you may read."),
    Route("GET", "/api/agent/runs/{run_id}", _RUNS["GetRun"], "Read a run.", body_field="run"),
    Route(
        "GET",
        "/api/agent/runs/{run_id}/result",
        _RUNS["GetRunResult"],
        "Read how a run ended. Before the end it is 409, retryable.",
    ),
    Route(
        "POST",
        "/api/agent/runs/{run_id}/cancel",
        _RUNS["CancelRun"],
        "End a run. One that has ended stays as it is.",
        body_field="run",
    ),
    Route(
        "POST",
        "/api/agent/runs/{run_id}/steer",
        _RUNS["SteerRun"],
        "Add a message to a running turn, or else queue it as the next.",
        required=("message",),
        headers={"idempotency_key": "Idempotency-Key"},
    ),
    Route(
        "GET",
        "/api/agent/runs/{run_id}/trajectory",
        _TRAJECTORIES["GetTrajectory"],
        "Read a run's redacted steps.",
    ),
    Route(
        "GET",
        "/api/agent/runs/{run_id}/contexts",
        _CONTEXTS["ListContexts"],
        "List what each of a run's model attempts was shown, and why.",
    ),
    Route(
        "GET",
        "/api/agent/runs/{run_id}/contexts/{context_id}/messages",
        _CONTEXTS["GetContextMessages"],
        "Rebuild the messages of an attempt of your own run.",
    ),
    Route(
        "GET",
        "/api/agent/runs/{run_id}/graph",
        _WORKFLOWS["GetRunGraph"],
        "Read the graph of a workflow's run, with the state of each node.",
    ),
    Route(
        "GET",
        "/api/agent/runs/{run_id}/children",
        _DELEGATION["ListRunChildren"],
        "List the runs that a run has delegated to.",
    ),
    Route(
        "GET",
        "/api/agent/runs/{run_id}/usage",
        _DELEGATION["GetRunUsage"],
        "Total what a run and its descendants have used.",
    ),
    Route(
        "POST",
        "/api/agent/runs/{run_id}/signals/{name}",
        _WORKFLOWS["SignalRun"],
        "Send a signal to a workflow's run. A repeat counts once.",
        headers={"idempotency_key": "Idempotency-Key"},
        body_field="run",
    ),
    Route(
        "GET",
        "/api/agent/work-items",
        _WORK_ITEMS["ListWorkItems"],
        "List the approvals and unknown outcomes that you may decide.",
    ),
    Route(
        "GET",
        "/api/agent/work-items/{work_item_id}",
        _WORK_ITEMS["GetWorkItem"],
        "Read a work item.",
        body_field="work_item",
    ),
    Route(
        "POST",
        "/api/agent/work-items/{work_item_id}/decision",
        _WORK_ITEMS["DecideWorkItem"],
        "Decide a work item. A late or contrary decision is 409.",
        required=("outcome",),
        body_field="work_item",
    ),
]
