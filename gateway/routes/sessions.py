"""Sessions, and the artifacts that they use."""

from backstay.agent.v1 import (
    artifacts_pb2,
    imported_sessions_pb2,
    sessions_pb2,
)
from gateway.routes.route import Route, rpcs_of

_SESSION = "/api/agent/sessions/{session_id}"

_SESSIONS = rpcs_of(sessions_pb2)
_IMPORTED = rpcs_of(imported_sessions_pb2)
_ARTIFACTS = rpcs_of(artifacts_pb2)

ROUTES = [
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
]
