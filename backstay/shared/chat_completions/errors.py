"""An error, before a stream has begun or within one."""

from typing import TYPE_CHECKING, Any

from backstay.errors import BackstayError, Code
from backstay.shared.http_answers import STATUS_BY_CODE, data_frame, error_headers, json_response

if TYPE_CHECKING:
    from starlette.responses import Response

# Over REST these end a run, and refuse no call.
_STATUS_BY_FAILURE: dict[str, int] = {
    Code.CONTEXT_OVERFLOW: 400,
    Code.CONTENT_FILTERED: 400,
    Code.EGRESS_REFUSED: 403,
    Code.APPROVAL_REJECTED: 403,
    Code.APPROVAL_TIMED_OUT: 403,
    Code.RUN_CANCELLED: 409,
    Code.TOOL_DENIED: 502,
    Code.PROVIDER_REJECTED: 502,
    Code.PROVIDER_UNAVAILABLE: 502,
    Code.STREAM_INTERRUPTED: 502,
    Code.MODEL_ROUTE_UNAVAILABLE: 503,
    Code.RUN_TIMEOUT: 504,
}
_TYPE_BY_STATUS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_response(error: BackstayError) -> "Response":
    """OpenAI's packages retry 409, 429 and 5xx by themselves, unless the header says not to."""
    status = _status(error)
    headers = {"x-should-retry": str(error.retryable).lower(), **error_headers(error, status)}
    if error.request_id:
        headers["x-request-id"] = error.request_id
    return json_response(_body(error), status, headers)


def error_frame(error: BackstayError) -> bytes:
    """The last of its stream. No `[DONE]` follows, which would say that the answer is whole."""
    return data_frame(_body(error))


def _status(error: BackstayError) -> int:
    return STATUS_BY_CODE.get(error.code) or _STATUS_BY_FAILURE.get(error.code, 500)


def _body(error: BackstayError) -> dict[str, Any]:
    status = _status(error)
    usual = "server_error" if status >= 500 else "invalid_request_error"
    kind = _TYPE_BY_STATUS.get(status, usual)
    # Agents make room in their context when they see this code.
    code = "context_length_exceeded" if error.code == Code.CONTEXT_OVERFLOW else error.code
    return {"error": {"message": error.message, "type": kind, "param": None, "code": code}}
