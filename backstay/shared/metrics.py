"""Every Prometheus metric. A label's values come from the code or the project, never a request."""

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.002, 0.01, 0.05, 0.25, 1, 5, 30, 120)

RPC_SECONDS = Histogram("backstay_rpc_seconds", "Unary calls served.", ["rpc"], buckets=_SECONDS)
RPC_ERRORS = Counter("backstay_rpc_errors", "Calls that were refused or failed.", ["rpc", "code"])

HTTP_SECONDS = Histogram(
    "backstay_http_seconds", "REST requests served.", ["route"], buckets=_SECONDS
)
HTTP_ERRORS = Counter("backstay_http_errors", "Requests that were refused or failed.", ["code"])

MODEL_SECONDS = Histogram(
    "backstay_model_attempt_seconds", "Model attempts.", ["deployment"], buckets=_SECONDS
)
MODEL_ERRORS = Counter("backstay_model_errors", "Failed model attempts.", ["deployment", "code"])
EMBEDDING_ERRORS = Counter("backstay_embedding_errors", "Requests for vectors that failed.")
TOOL_SECONDS = Histogram("backstay_tool_seconds", "Tools' handlers.", ["tool"], buckets=_SECONDS)
TOOL_ERRORS = Counter("backstay_tool_errors", "Handlers that gave no result.", ["tool", "code"])
ENGINE_STARTS = Counter("backstay_engine_starts", "Engines' processes started.", ["engine"])
ENGINE_UNKNOWN_FRAMES = Counter(
    "backstay_engine_unknown_frames", "What engines said that was skipped.", ["engine"]
)

COMMIT_SECONDS = Histogram("backstay_commit_seconds", "Group commits.", buckets=_SECONDS)
CHANGES = Counter("backstay_changes", "Changes that group commits carried.")
RUNS_ENDED = Counter("backstay_runs_ended", "Runs that ended.", ["status", "code"])
RUNS_RESUMED = Counter("backstay_runs_resumed", "Runs that another worker took over.")
DOCUMENTS = Counter("backstay_documents", "Ingestions that ended.", ["status"])
WEBHOOK_DELIVERIES = Counter(
    "backstay_webhook_deliveries", "Attempts, and those given up.", ["webhook", "outcome"]
)
AUDIT_FAILURES = Counter("backstay_audit_failures", "Writes that the audit log refused.")
UNRECORDED_REFUSALS = Counter("backstay_unrecorded_refusals", "Refusals that the audit log missed.")

# Each is labelled, so that it appears only in the service that sets it.
OPEN_STREAMS = Gauge("backstay_open_streams", "Event streams open here.", ["protocol"])
RUN_SLOTS = Gauge("backstay_run_slots", "Room for runs on this replica.", ["state"])
TEMPORAL_UP = Gauge("backstay_temporal_up", "Whether Temporal answers.", ["task_queue"])
MCP_SERVER_SOUND = Gauge("backstay_mcp_server_sound", "It answers, and is as pinned.", ["server"])
UNEMBEDDED = Gauge("backstay_unembedded", "Entries queued for an embedding model.", ["model"])
BACKLOG = Gauge("backstay_backlog", "What waits, over the whole installation.", ["kind"])
SCHEDULE_REFUSED = Gauge("backstay_schedule_refused", "Its last firing was refused.", ["schedule"])
OUTBOX_PENDING = Gauge("backstay_outbox_pending", "Deliveries that are owed.", ["service"])
OUTBOX_OLDEST_SECONDS = Gauge(
    "backstay_outbox_oldest_seconds", "The oldest one's age.", ["service"]
)
