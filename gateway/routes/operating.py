"""What operators watch and set."""

from backstay.admin.v1 import (
    audit_pb2,
    background_pb2,
    deployments_pb2,
    releases_pb2,
)
from backstay.agent.v1 import (
    engines_pb2,
    usage_pb2,
)
from gateway.routes.route import Route, rpcs_of

_AUDIT = rpcs_of(audit_pb2)
_USAGE = rpcs_of(usage_pb2)
_RELEASES = rpcs_of(releases_pb2)
_DEPLOYMENTS = rpcs_of(deployments_pb2)
_ENGINES = rpcs_of(engines_pb2)
_BACKGROUND = rpcs_of(background_pb2)

ROUTES = [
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
        "/api/admin/deployments",
        _DEPLOYMENTS["ListDeployments"],
        "List the model servers, with their readiness and load.",
    ),
    Route(
        "GET",
        "/api/agent/engines",
        _ENGINES["ListEngines"],
        "List the engines, with what each can do and whether it is installed.",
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
]
