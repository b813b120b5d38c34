"""Every REST route that is one call of a public RPC."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor

from backstay.admin.v1 import (
    actors_pb2,
    audit_pb2,
    background_pb2,
    deployments_pb2,
    releases_pb2,
    tenants_pb2,
)
from backstay.agent.v1 import (
    artifacts_pb2,
    contexts_pb2,
    delegation_pb2,
    imported_sessions_pb2,
    runs_pb2,
    sessions_pb2,
    sources_pb2,
    trajectories_pb2,
    usage_pb2,
    work_items_pb2,
    workflows_pb2,
)
from backstay.memory.v1 import knowledge_pb2, memories_pb2

EVENTS_PATH = "/api/agent/runs/{run_id}/events"
UPLOAD_PATH = "/api/artifacts"
_BASE = "/api/agent/knowledge-bases/{knowledge_base}"
_DOCUMENT = _BASE + "/documents/{document_id}"
_SESSION = "/api/agent/sessions/{session_id}"
# A request's field that HTTP does not show: it lists the fields that the body names.
UPDATE_MASK = "update_mask"


@dataclass(frozen=True)
class Route:
    """The request's fields come from the path, the named headers, and else the body or query."""

    verb: str
    path: str
    rpc: MethodDescriptor
    summary: str
    status: int = 200
    required: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    # The field of the response that is the whole body, if one is.
    body_field: str | None = None
    # String fields that only HTTP has, each made from the rest of the body.
    links: Mapping[str, Callable[[dict[str, Any]], str]] = field(default_factory=dict)
    # Whether the call may be made again when its replica goes away before answering.
    repeatable: bool = True

    @property
    def has_body(self) -> bool:
        return self.verb in ("POST", "PUT", "PATCH")

    def requires(self, header_field: str) -> bool:
        return not self.rpc.input_type.fields_by_name[header_field].has_presence

    @property
    def given_fields(self) -> list[FieldDescriptor]:
        return [
            each
            for each in self.rpc.input_type.fields
            if f"{{{each.name}}}" not in self.path and each.name not in (*self.headers, UPDATE_MASK)
        ]

    @property
    def answer(self) -> Descriptor:
        response = self.rpc.output_type
        inner = self.body_field and response.fields_by_name[self.body_field].message_type
        return inner or response


_RUNS = runs_pb2.DESCRIPTOR.services_by_name["RunService"].methods_by_name
_TRAJECTORIES = trajectories_pb2.DESCRIPTOR.services_by_name["TrajectoryService"].methods_by_name
_CONTEXTS = contexts_pb2.DESCRIPTOR.services_by_name["ContextService"].methods_by_name
_AUDIT = audit_pb2.DESCRIPTOR.services_by_name["AuditService"].methods_by_name
_SESSIONS = sessions_pb2.DESCRIPTOR.services_by_name["SessionService"].methods_by_name
_USAGE = usage_pb2.DESCRIPTOR.services_by_name["UsageService"].methods_by_name
_RELEASES = releases_pb2.DESCRIPTOR.services_by_name["ReleaseService"].methods_by_name
_ARTIFACTS = artifacts_pb2.DESCRIPTOR.services_by_name["ArtifactService"].methods_by_name
_WORK_ITEMS = work_items_pb2.DESCRIPTOR.services_by_name["WorkItemService"].methods_by_name
_WORKFLOWS = workflows_pb2.DESCRIPTOR.services_by_name["WorkflowService"].methods_by_name
_DELEGATION = delegation_pb2.DESCRIPTOR.services_by_name["DelegationService"].methods_by_name
_ACTORS = actors_pb2.DESCRIPTOR.services_by_name["ActorService"].methods_by_name
_SOURCES = sources_pb2.DESCRIPTOR.services_by_name["SourceService"].methods_by_name
_TENANTS = tenants_pb2.DESCRIPTOR.services_by_name["TenantService"].methods_by_name
_BACKGROUND = background_pb2.DESCRIPTOR.services_by_name["BackgroundService"].methods_by_name
_DEPLOYMENTS = deployments_pb2.DESCRIPTOR.services_by_name["DeploymentService"].methods_by_name
_KNOWLEDGE = knowledge_pb2.DESCRIPTOR.services_by_name["KnowledgeService"].methods_by_name
_IMPORTED = imported_sessions_pb2.DESCRIPTOR.services_by_name[
    "ImportedSessionService"
].methods_by_name
_MEMORIES = memories_pb2.DESCRIPTOR.services_by_name["MemoryService"].methods_by_name

ROUTES = [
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
    Route("GET", "/api/admin/audit", _AUDIT["ListAuditRecords"], "List audit records."),
    Route(
        "GET", "/api/admin/audit/export", _AUDIT["ExportAuditRecords"], "Read all audit records."
    ),
    Route(
        "GET",
        "/api/admin/audit/totals",
        _AUDIT["ListAuditTotals"],
        "Count what was allowed, redacted and refused.",
    ),
    Route("GET", "/api/admin/audit/verify", _AUDIT["VerifyAudit"], "Check the audit log's chains."),
    Route("POST", "/api/agent/sessions", _SESSIONS["CreateSession"], "Make a session.", status=201),
    Route("GET", "/api/agent/sessions", _SESSIONS["ListSessions"], "List your sessions."),
    Route(
        "POST",
        "/api/agent/sessions/delete",
        _SESSIONS["DeleteSessions"],
        "Delete several sessions.",
        required=("session_ids",),
        repeatable=False,
    ),
    Route("GET", _SESSION, _SESSIONS["GetSession"], "Read a session.", body_field="session"),
    Route(
        "DELETE",
        _SESSION,
        _SESSIONS["DeleteSession"],
        "Cancel a session's runs, and erase it.",
        repeatable=False,
    ),
    Route("GET", f"{_SESSION}/messages", _SESSIONS["ListSessionMessages"], "Read it as a chat."),
    Route("GET", f"{_SESSION}/replay", _SESSIONS["ReplaySession"], "Read its events again."),
    Route(
        "POST",
        f"{_SESSION}/fork",
        _SESSIONS["ForkSession"],
        "Make a session with this one's history up to a point.",
        status=201,
        body_field="session",
        repeatable=False,
    ),
    Route(
        "POST",
        f"{_SESSION}/archive",
        _SESSIONS["ArchiveSession"],
        "Make a session read-only.",
        body_field="session",
    ),
    Route(
        "POST",
        f"{_SESSION}/checkpoints",
        _SESSIONS["CreateCheckpoint"],
        "Name a point to replay or fork from.",
        status=201,
        required=("name",),
        body_field="checkpoint",
        repeatable=False,
    ),
    Route("GET", f"{_SESSION}/checkpoints", _SESSIONS["ListCheckpoints"], "List checkpoints."),
    Route(
        "DELETE",
        f"{_SESSION}/checkpoints/{{checkpoint_id}}",
        _SESSIONS["DeleteCheckpoint"],
        "Erase a checkpoint.",
        repeatable=False,
    ),
    Route("GET", "/api/artifacts", _ARTIFACTS["ListArtifacts"], "List your artifacts."),
    Route(
        "GET",
        "/api/artifacts/{artifact_id}",
        _ARTIFACTS["GetArtifact"],
        "Read an artifact's type, name, size and digest.",
        body_field="artifact",
    ),
    Route(
        "POST",
        "/api/artifacts/{artifact_id}/links",
        _ARTIFACTS["CreateArtifactLink"],
        "Make a short-lived link that downloads an artifact without a token.",
        status=201,
    ),
    Route(
        "DELETE",
        "/api/artifacts/{artifact_id}",
        _ARTIFACTS["DeleteArtifact"],
        "Erase an artifact.",
        repeatable=False,
    ),
    Route("GET", "/api/agent/usage", _USAGE["ReportUsage"], "Total what model attempts used."),
    Route("GET", "/api/agent/usage/attempts", _USAGE["ListAttempts"], "List model attempts."),
    Route("GET", "/api/agent/limits", _USAGE["ListLimits"], "List limits, and what is left."),
    Route(
        "POST",
        "/api/admin/limits",
        _USAGE["SetLimit"],
        "Make or change a rate limit or a budget.",
        required=("measure", "period", "amount"),
        body_field="limit",
    ),
    Route(
        "DELETE",
        "/api/admin/limits/{limit_id}",
        _USAGE["DeleteLimit"],
        "Remove a limit.",
        repeatable=False,
    ),
    Route("GET", "/api/admin/releases", _RELEASES["ListReleases"], "List the releases."),
    Route(
        "POST",
        "/api/admin/releases/{digest}/activate",
        _RELEASES["ActivateRelease"],
        "Make a release current.",
        body_field="release",
    ),
    Route(
        "GET",
        "/api/admin/project",
        _RELEASES["GetProjectStatus"],
        "Read what each tool host serves, and why an edit was not taken.",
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
    Route(
        "POST",
        "/api/admin/actors",
        _ACTORS["CreateActor"],
        "Make an actor. Their token is shown this once.",
        status=201,
        required=("id",),
        repeatable=False,
    ),
    Route(
        "PATCH",
        "/api/admin/actors/{id}",
        _ACTORS["UpdateActor"],
        "Replace the fields that the body names.",
        body_field="actor",
    ),
    Route("GET", "/api/agent/authority", _ACTORS["GetAuthority"], "Read who the caller is."),
    Route("GET", "/api/admin/actors", _ACTORS["ListActors"], "List actors."),
    Route(
        "GET", "/api/admin/actors/{id}", _ACTORS["GetActor"], "Read an actor.", body_field="actor"
    ),
    Route(
        "POST",
        "/api/admin/actors/{actor_id}/keys",
        _ACTORS["CreateApiKey"],
        "Make an API key. Its token is shown this once.",
        status=201,
        repeatable=False,
    ),
    Route(
        "GET", "/api/admin/actors/{actor_id}/keys", _ACTORS["ListApiKeys"], "List an actor's keys."
    ),
    Route(
        "DELETE",
        "/api/admin/actors/{actor_id}/keys/{key_id}",
        _ACTORS["RevokeApiKey"],
        "Revoke a key.",
        repeatable=False,
    ),
    Route(
        "POST",
        "/api/admin/actors/{id}/erase",
        _SOURCES["EraseActor"],
        "Erase an actor everywhere. A repeat gives the progress.",
        status=202,
        body_field="invalidation",
    ),
    Route(
        "POST",
        "/api/admin/sources/forget",
        _SOURCES["ForgetSource"],
        "Make a module's object invalid, and erase its copies.",
        status=202,
        required=("kind", "source_id"),
        body_field="invalidation",
    ),
    Route(
        "POST",
        "/api/admin/sources/revoke",
        _SOURCES["RevokeSource"],
        "Make a source invalid for one actor.",
        status=202,
        required=("kind", "source_id", "actor_id"),
        body_field="invalidation",
    ),
    Route(
        "POST",
        "/api/admin/sources/restore",
        _SOURCES["RestoreSource"],
        "End a revocation.",
        required=("kind", "source_id", "actor_id"),
    ),
    Route(
        "GET",
        "/api/admin/invalidations/{invalidation_id}",
        _SOURCES["GetInvalidation"],
        "Read an invalidation's progress.",
        body_field="invalidation",
    ),
    Route("GET", "/api/admin/outbox", _SOURCES["GetOutbox"], "Count what is still to be erased."),
    Route(
        "GET",
        "/api/agent/source-uses",
        _SOURCES["ListSourceUses"],
        "List the runs that were given a source.",
        required=("kind", "source_id"),
    ),
    Route(
        "POST",
        "/api/admin/tenants",
        _TENANTS["CreateTenant"],
        "Make a tenant.",
        status=201,
        required=("id",),
        body_field="tenant",
        repeatable=False,
    ),
    Route("GET", "/api/admin/tenants", _TENANTS["ListTenants"], "List tenants."),
    Route(
        "GET",
        "/api/admin/tenants/{id}",
        _TENANTS["GetTenant"],
        "Read a tenant.",
        body_field="tenant",
    ),
    Route(
        "PATCH",
        "/api/admin/tenants/{id}",
        _TENANTS["UpdateTenant"],
        "Disable or enable a tenant.",
        required=("disabled",),
        body_field="tenant",
    ),
    Route("GET", "/api/admin/tenants/{tenant}/roles", _TENANTS["ListRoles"], "List roles."),
    Route(
        "PUT",
        "/api/admin/tenants/{tenant}/roles/{name}",
        _TENANTS["SetRole"],
        "Define a role of the tenant's own.",
        required=("permissions",),
        body_field="role",
    ),
    Route(
        "DELETE",
        "/api/admin/tenants/{tenant}/roles/{name}",
        _TENANTS["DeleteRole"],
        "Remove a role of the tenant's own.",
        repeatable=False,
    ),
    Route("GET", "/api/admin/features", _TENANTS["ListFeatures"], "List features."),
    Route(
        "PUT",
        "/api/admin/features/{key}",
        _TENANTS["SetFeature"],
        "Switch a feature, for one tenant or for all.",
        required=("enabled",),
        body_field="feature",
    ),
    Route(
        "GET",
        "/api/admin/tenants/{tenant}/entitlements",
        _TENANTS["ListEntitlements"],
        "List a tenant's entitlements.",
    ),
    Route(
        "PUT",
        "/api/admin/tenants/{tenant}/entitlements/{key}",
        _TENANTS["SetEntitlement"],
        "Grant an entitlement.",
        body_field="entitlement",
    ),
    Route(
        "DELETE",
        "/api/admin/tenants/{tenant}/entitlements/{key}",
        _TENANTS["DeleteEntitlement"],
        "Take an entitlement away.",
        repeatable=False,
    ),
    Route(
        "GET",
        "/api/admin/deployments",
        _DEPLOYMENTS["ListDeployments"],
        "List the model servers, with their readiness and load.",
    ),
    Route(
        "GET",
        "/api/admin/schedules",
        _BACKGROUND["ListSchedules"],
        "List the schedules, with each one's next and last firing.",
    ),
    Route(
        "GET",
        "/api/admin/webhooks",
        _BACKGROUND["ListWebhooks"],
        "List the webhooks, with what each is owed.",
    ),
    Route(
        "GET",
        "/api/agent/imported-sessions",
        _IMPORTED["ListImportedSessions"],
        "List your conversations that modules keep.",
    ),
    Route(
        "GET",
        "/api/agent/imported-sessions/{imported_session_id}",
        _IMPORTED["GetImportedSession"],
        "Read one of them, with its messages.",
    ),
    Route(
        "GET",
        "/api/agent/knowledge-bases",
        _KNOWLEDGE["ListKnowledgeBases"],
        "List the knowledge bases that you may search or manage.",
    ),
    Route(
        "POST",
        f"{_BASE}/documents",
        _KNOWLEDGE["AddDocument"],
        "Add text or an artifact, which is then ingested.",
        status=202,
        body_field="document",
    ),
    Route("GET", f"{_BASE}/documents", _KNOWLEDGE["ListDocuments"], "List a base's documents."),
    Route(
        "GET",
        _DOCUMENT,
        _KNOWLEDGE["GetDocument"],
        "Read a document's state and progress.",
        body_field="document",
    ),
    Route(
        "PUT",
        _DOCUMENT,
        _KNOWLEDGE["ReplaceDocument"],
        "Replace a document. The old version is served until the new one is whole.",
        status=202,
        body_field="document",
    ),
    Route(
        "DELETE", _DOCUMENT, _KNOWLEDGE["DeleteDocument"], "Forget a document.", repeatable=False
    ),
    Route(
        "POST",
        f"{_BASE}/search",
        _KNOWLEDGE["SearchKnowledge"],
        "Search a knowledge base.",
        required=("query",),
    ),
    Route(
        "POST",
        "/api/agent/memories",
        _MEMORIES["CreateMemory"],
        "Store a memory.",
        status=201,
        required=("kind", "text"),
    ),
    Route("GET", "/api/agent/memories", _MEMORIES["ListMemories"], "List your memories."),
    Route(
        "POST",
        "/api/agent/memories/search",
        _MEMORIES["SearchMemories"],
        "Search your memories.",
        required=("query",),
    ),
    Route(
        "GET",
        "/api/agent/memories/{memory_id}",
        _MEMORIES["GetMemory"],
        "Read a memory.",
        body_field="memory",
    ),
    Route(
        "DELETE",
        "/api/agent/memories/{memory_id}",
        _MEMORIES["DeleteMemory"],
        "Erase a memory.",
        repeatable=False,
    ),
]
