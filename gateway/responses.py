"""JSON responses, and the one place where an error becomes HTTP."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match

from backstay.errors import BackstayError, Code
from backstay.shared import metrics
from backstay.shared.ids import new_id
from backstay.shared.logs import log
from backstay.statuses import to_message
from gateway.shapes import to_json

_STATUS_BY_CODE: dict[str, int] = {
    Code.INVALID_INPUT: 400,
    Code.UNAUTHENTICATED: 401,
    Code.FORBIDDEN: 403,
    Code.OPERATION_DISABLED: 403,
    Code.LICENSE_NOT_ALLOWED: 403,
    Code.NOT_FOUND: 404,
    Code.OPERATION_NOT_FOUND: 404,
    Code.METHOD_NOT_ALLOWED: 405,
    Code.ALREADY_EXISTS: 409,
    Code.RUN_CONFLICT: 409,
    Code.SESSION_ARCHIVED: 409,
    Code.RELEASE_INCOMPATIBLE: 409,
    Code.ARTIFACTS_DISABLED: 409,
    Code.MEMORY_FULL: 409,
    Code.CURSOR_EXPIRED: 410,
    Code.PAYLOAD_TOO_LARGE: 413,
    Code.RATE_LIMITED: 429,
    Code.BUDGET_EXCEEDED: 429,
    Code.RUNTIME_UNAVAILABLE: 503,
}
_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}}
_PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    return Response(msgspec.json.encode(body), status, {**_PRIVATE, **headers}, "application/json")


async def error_response(request: Request, failure: Exception) -> Response:
    headers: Mapping[str, str] = {}
    if isinstance(failure, BackstayError):
        error = failure
    elif isinstance(failure, HTTPException) and failure.status_code == 405:
        error = BackstayError(Code.METHOD_NOT_ALLOWED, f"This route takes no {request.method}.")
        headers = {"allow": ", ".join(_verbs_of_path(request))}
    elif isinstance(failure, HTTPException):
        error = BackstayError(Code.NOT_FOUND, "There is no such route. See /openapi.json.")
    else:
        error = BackstayError(Code.INTERNAL, "Backstay failed. Its log has the request id.")

    status, request_id = _STATUS_BY_CODE.get(error.code, 500), error.request_id or new_id()
    facts = {"code": error.code, "request_id": request_id}
    if status == 500:
        log.error("a request failed", extra=facts, exc_info=failure)
    else:
        log.debug("refused", extra=facts)
    metrics.HTTP_ERRORS.labels(error.code).inc()
    body = {"error": to_json(to_message(error, request_id))}
    if error.retry_after or (error.retryable and status in (429, 503)):
        headers = {"retry-after": str(math.ceil(error.retry_after or 1))}
    return json_response(body, status, {**headers, **_HEADERS_BY_STATUS.get(status, {})})


def _verbs_of_path(request: Request) -> list[str]:
    """Starlette names only those of the first route that has the path."""
    routes = (each for each in request.app.routes if each.matches(request.scope)[0] != Match.NONE)
    return sorted({verb for route in routes for verb in route.methods})
