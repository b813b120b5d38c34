"""What every HTTP endpoint answers with: JSON, server-sent events, and an error's status."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from backstay.errors import BackstayError, Code

if TYPE_CHECKING:
    from starlette.responses import Response

STATUS_BY_CODE: dict[str, int] = {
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
    Code.APPROVAL_REQUIRED: 409,
    Code.ENGINE_UNAVAILABLE: 409,
    Code.CURSOR_EXPIRED: 410,
    Code.PAYLOAD_TOO_LARGE: 413,
    Code.RATE_LIMITED: 429,
    Code.BUDGET_EXCEEDED: 429,
    Code.RUNTIME_UNAVAILABLE: 503,
}
STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache, no-transform",
    "x-accel-buffering": "no",
}
HEARTBEAT = b": heartbeat\n\n"

_PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
# JSON allows these raw, and some line readers split at them.
_LINE_BREAKS = {character.encode(): b"\\u%04x" % ord(character) for character in "\x85\u2028\u2029"}


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] = {}) -> "Response":
    from starlette.responses import Response  # Services that only read the shapes never load it.

    return Response(msgspec.json.encode(body), status, {**_PRIVATE, **headers}, "application/json")


def error_headers(error: BackstayError, status: int) -> dict[str, str]:
    if status == 401:
        return {"www-authenticate": "Bearer"}
    if error.retry_after or (error.retryable and status in (429, 503)):
        return {"retry-after": str(math.ceil(error.retry_after or 1))}
    return {}


def data_frame(value: Any) -> bytes:
    """A server-sent event that holds JSON. Other fields may be put before it."""
    data = msgspec.json.encode(value)
    if not data.isascii():
        for raw, escaped in _LINE_BREAKS.items():
            data = data.replace(raw, escaped)
    return b"data: %b\n\n" % data
