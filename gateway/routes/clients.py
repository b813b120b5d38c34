"""Client sessions. Their OpenAI endpoint is in `gateway/fronts`."""

from backstay.agent.v1 import client_sessions_pb2
from gateway.routes.route import Route, rpcs_of

CLIENT_SESSIONS = "/api/agent/client-sessions"
CLIENT_SESSION = f"{CLIENT_SESSIONS}/{{client_session_id}}"

_RPCS = rpcs_of(client_sessions_pb2)
_ORIGIN = {"origin": "Origin"}

ROUTES = [
    Route(
        "POST",
        CLIENT_SESSIONS,
        _RPCS["CreateClientSession"],
        "Give a page's own loop a model, for a short time.",
        status=201,
        required=("operation_key", "origin"),
        links={"basePath": lambda body: f"{CLIENT_SESSIONS}/{body['session']['clientSessionId']}"},
    ),
    Route(
        "GET",
        CLIENT_SESSION,
        _RPCS["GetClientSession"],
        "Read a client session, with its usage.",
        body_field="session",
    ),
    Route(
        "POST",
        f"{CLIENT_SESSION}/close",
        _RPCS["CloseClientSession"],
        "Cancel its open runs, and refuse further ones.",
        headers=_ORIGIN,
        body_field="session",
    ),
    Route(
        "POST",
        f"{CLIENT_SESSION}/runs",
        _RPCS["CreateClientCompletion"],
        "Admit a chat completion as a run, without waiting for it.",
        status=202,
        required=("request_json",),
        headers={"idempotency_key": "Idempotency-Key", **_ORIGIN},
    ),
    Route(
        "POST",
        f"{CLIENT_SESSION}/receipts",
        _RPCS["CreateClientReceipt"],
        "Say what became of a tool call.",
        status=201,
        required=("completion_id", "tool_call_id", "outcome"),
        headers=_ORIGIN,
        body_field="receipt",
    ),
    Route("GET", f"{CLIENT_SESSION}/receipts", _RPCS["ListClientReceipts"], "List its receipts."),
]
