"""The one place where an error becomes a REST answer."""

from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match

from backstay.errors import BackstayError, Code
from backstay.shared import metrics
from backstay.shared.failures import internal
from backstay.shared.http_answers import STATUS_BY_CODE, error_headers, json_response
from backstay.shared.ids import new_id
from backstay.shared.logs import log
from backstay.statuses import to_message
from gateway.shapes import error_json

__all__ = ["error_response", "json_response"]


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
        error = internal()

    status, request_id = STATUS_BY_CODE.get(error.code, 500), error.request_id or new_id()
    facts = {"code": error.code, "request_id": request_id}
    if status == 500:
        log.error("a request failed", extra=facts, exc_info=failure)
    else:
        log.debug("refused", extra=facts)
    metrics.HTTP_ERRORS.labels(error.code).inc()
    body = {"error": error_json(to_message(error, request_id))}
    return json_response(body, status, {**headers, **error_headers(error, status)})


def _verbs_of_path(request: Request) -> list[str]:
    """Starlette names only those of the first route that has the path."""
    routes = (each for each in request.app.routes if each.matches(request.scope)[0] != Match.NONE)
    return sorted({verb for route in routes for verb in route.methods})
