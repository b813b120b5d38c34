"""The values that calls return and events carry.

The word `unknown` also stands for a value that is newer than this client.
"""

import json
from dataclasses import field
from datetime import datetime
from typing import Any, Literal

from backstay.admin.v1 import actors_pb2, deployments_pb2, releases_pb2
from backstay.agent.v1 import artifacts_pb2, events_pb2, runs_pb2, work_items_pb2
from backstay.client.mirrors import mirrors

RunStatus = Literal[
    "accepted",
    "running",
    "awaiting-approval",
    "waiting",
    "completed",
    "failed",
    "cancelled",
    "unknown",
]
IfBusy = Literal["queue", "reject", "interrupt"]
UsageSource = Literal["provider-reported", "estimated", "unknown"]
WorkItemKind = Literal["approval", "unknown-outcome", "question"]
Decision = Literal["approved", "rejected", "happened", "retry", "fail", "answered"]
NodeState = Literal[
    "pending", "running", "waiting", "completed", "failed", "cancelled", "not-reached", "unknown"
]
WorkItemOutcome = Literal[Decision, "cancelled", "timed-out", "unknown"]


@mirrors(runs_pb2.Run)
class RunInfo:
    """A run at one moment. While it is queued, `blocked_by` is the run directly ahead of it."""

    run_id: str
    status: RunStatus
    session_id: str
    operation_key: str
    blocked_by: str | None
    created_at: datetime
    ended_at: datetime | None
    deployment: str | None
    engine: str | None
    release_digest: str
    parent_run_id: str | None = None
    actor_id: str = ""


@mirrors(runs_pb2.SteerRunResponse)
class Steering:
    """What became of a steering message, and the run that will answer it."""

    outcome: Literal["injected", "deferred", "unknown"]
    run_id: str


@mirrors(runs_pb2.Citation)
class Citation:
    """A source that a run's hook or tool gave. `cited` says whether the answer refers to it."""

    id: str
    title: str
    url: str | None
    locator: str | None
    cited: bool


@mirrors(releases_pb2.Release)
class Release:
    """`tool_hosts` is how many live ones have its code."""

    digest: str
    published_at: datetime
    current: bool
    tool_hosts: int


@mirrors(releases_pb2.ToolHost)
class ToolHost:
    """`problems` says why the project on its disk was not taken."""

    name: str
    release_digest: str | None
    problems: tuple[str, ...]
    read_at: datetime


@mirrors(releases_pb2.Replica)
class Replica:
    """A process that executes the runs of one runtime. A lost one is listed for an hour."""

    replica_id: str
    runtime: str
    state: Literal["serving", "draining", "lost", "unknown"]
    heard_at: datetime
    runs: int


@mirrors(releases_pb2.GetProjectStatusResponse)
class ProjectStatus:
    """`problems` is empty when all is well."""

    release_digest: str | None
    tool_hosts: tuple[ToolHost, ...]
    problems: tuple[str, ...]
    replicas: tuple[Replica, ...]


@mirrors(artifacts_pb2.Artifact)
class Artifact:
    """A stored file. `reference` is how a run's input names it."""

    artifact_id: str
    media_type: str
    file_name: str | None
    size_bytes: int
    sha256: str
    actor_id: str
    tenant: str
    created_at: datetime

    @property
    def reference(self) -> dict[str, str]:
        return {"artifactId": self.artifact_id}


@mirrors(artifacts_pb2.CreateArtifactLinkResponse)
class ArtifactLink:
    """`url` is a path on the gateway. Whoever has it can download the artifact."""

    url: str = field(repr=False)
    expires_at: datetime


@mirrors(events_pb2.Usage)
class Usage:
    """Token counts. None is unknown, which is not zero."""

    source: UsageSource
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    pages: int | None = None
    audio_seconds: float | None = None
    characters: int | None = None


@mirrors(events_pb2.Error)
class ErrorDetail:
    """Why a run failed, with the attributes of the `BackstayError` that `result()` raises."""

    code: str
    message: str
    retryable: bool
    request_id: str


@mirrors(work_items_pb2.WorkItem)
class WorkItem:
    """A decision about one tool call, or for one node. `outcome` is None until it is made."""

    work_item_id: str
    kind: WorkItemKind | Literal["unknown"]
    run_id: str
    operation_key: str
    actor_id: str
    tenant: str
    tool_call_id: str
    tool_key: str
    arguments_json: bytes
    roles: tuple[str, ...]
    allow_self: bool
    created_at: datetime
    expires_at: datetime | None
    outcome: WorkItemOutcome | None
    decided_by: str | None
    decided_at: datetime | None
    node_id: str | None = None
    prompt: str | None = None
    schema_json: bytes | None = None
    why_unknown: str | None = None

    @property
    def arguments(self) -> Any:
        return json.loads(self.arguments_json)


@mirrors(actors_pb2.Actor)
class Actor:
    id: str
    tenant: str
    roles: tuple[str, ...]
    scopes: tuple[str, ...] = ()
    disabled: bool = False
    oidc_subject: str | None = None


@mirrors(actors_pb2.CreateActorResponse)
class NewActor:
    """The token is given this once: only its hash is stored."""

    id: str
    token: str = field(repr=False)


@mirrors(deployments_pb2.Deployment)
class Deployment:
    """A model server. The counts of requests are those of the agent server that answered."""

    name: str
    endpoint: str
    model: str
    routes: tuple[str, ...]
    capabilities: tuple[str, ...]
    takes_sensitive: bool
    readiness: Literal["ready", "limited", "unready", "unknown"]
    detail: str
    checked_at: datetime
    max_concurrent_requests: int | None
    active_requests: int
    waiting_requests: int
