"""The stable error codes, and the one exception that carries them."""

from enum import StrEnum


class Code(StrEnum):
    """Why a call or a run failed. `docs/errors.md` says what to do about each."""

    # A call was refused.
    INVALID_INPUT = "INVALID_INPUT"
    PAYLOAD_TOO_LARGE = "PAYLOAD_TOO_LARGE"
    UNAUTHENTICATED = "UNAUTHENTICATED"
    FORBIDDEN = "FORBIDDEN"
    OPERATION_DISABLED = "OPERATION_DISABLED"
    LICENSE_NOT_ALLOWED = "LICENSE_NOT_ALLOWED"
    NOT_FOUND = "NOT_FOUND"
    OPERATION_NOT_FOUND = "OPERATION_NOT_FOUND"
    METHOD_NOT_ALLOWED = "METHOD_NOT_ALLOWED"
    ALREADY_EXISTS = "ALREADY_EXISTS"
    RUN_CONFLICT = "RUN_CONFLICT"
    SESSION_ARCHIVED = "SESSION_ARCHIVED"
    ARTIFACTS_DISABLED = "ARTIFACTS_DISABLED"
    MEMORY_FULL = "MEMORY_FULL"
    APPROVAL_REQUIRED = "APPROVAL_REQUIRED"
    ENGINE_UNAVAILABLE = "ENGINE_UNAVAILABLE"
    CURSOR_EXPIRED = "CURSOR_EXPIRED"
    RATE_LIMITED = "RATE_LIMITED"
    BUDGET_EXCEEDED = "BUDGET_EXCEEDED"
    RUNTIME_UNAVAILABLE = "RUNTIME_UNAVAILABLE"
    SESSION_PROVIDER_FAILED = "SESSION_PROVIDER_FAILED"
    INTERNAL = "INTERNAL"

    # A run ended without an output.
    MODEL_ROUTE_UNAVAILABLE = "MODEL_ROUTE_UNAVAILABLE"
    EGRESS_REFUSED = "EGRESS_REFUSED"
    PROVIDER_UNAVAILABLE = "PROVIDER_UNAVAILABLE"
    PROVIDER_REJECTED = "PROVIDER_REJECTED"
    STREAM_INTERRUPTED = "STREAM_INTERRUPTED"
    CONTEXT_OVERFLOW = "CONTEXT_OVERFLOW"
    BUDGET_UNMEASURABLE = "BUDGET_UNMEASURABLE"
    CONTENT_FILTERED = "CONTENT_FILTERED"
    OUTPUT_TRUNCATED = "OUTPUT_TRUNCATED"
    OUTPUT_EMPTY = "OUTPUT_EMPTY"
    OUTPUT_TOO_LARGE = "OUTPUT_TOO_LARGE"
    OUTPUT_VALIDATION_FAILED = "OUTPUT_VALIDATION_FAILED"
    TOOL_ROUNDS_EXCEEDED = "TOOL_ROUNDS_EXCEEDED"
    TOOL_OUTCOME_UNKNOWN = "TOOL_OUTCOME_UNKNOWN"
    APPROVAL_REJECTED = "APPROVAL_REJECTED"
    APPROVAL_TIMED_OUT = "APPROVAL_TIMED_OUT"
    WAIT_TIMED_OUT = "WAIT_TIMED_OUT"
    CHILD_FAILED = "CHILD_FAILED"
    REMOTE_AGENT_FAILED = "REMOTE_AGENT_FAILED"
    SOURCE_WITHDRAWN = "SOURCE_WITHDRAWN"
    PREPARE_FAILED = "PREPARE_FAILED"
    EXPRESSION_FAILED = "EXPRESSION_FAILED"
    WORKFLOW_LIMIT_EXCEEDED = "WORKFLOW_LIMIT_EXCEEDED"
    RELEASE_INCOMPATIBLE = "RELEASE_INCOMPATIBLE"
    GRANT_EXPIRED = "GRANT_EXPIRED"
    RUN_TIMEOUT = "RUN_TIMEOUT"
    RUN_CANCELLED = "RUN_CANCELLED"
    RUN_ABANDONED = "RUN_ABANDONED"
    WORKER_CRASHED = "WORKER_CRASHED"
    ENGINE_START_FAILED = "ENGINE_START_FAILED"
    ENGINE_EXITED = "ENGINE_EXITED"
    ENGINE_STALLED = "ENGINE_STALLED"
    ENGINE_PROTOCOL_ERROR = "ENGINE_PROTOCOL_ERROR"
    ENGINE_FAILED = "ENGINE_FAILED"
    ENGINE_INTERRUPTED = "ENGINE_INTERRUPTED"

    # A tool call gave no result, and the model was told.
    TOOL_DENIED = "TOOL_DENIED"
    TOOL_ARGUMENTS_INVALID = "TOOL_ARGUMENTS_INVALID"
    TOOL_FAILED = "TOOL_FAILED"
    TOOL_TIMEOUT = "TOOL_TIMEOUT"
    TOOL_INTERRUPTED = "TOOL_INTERRUPTED"
    SANDBOX_UNAVAILABLE = "SANDBOX_UNAVAILABLE"

    # A file was not taken in.
    DOCUMENT_UNREADABLE = "DOCUMENT_UNREADABLE"
    AUDIO_UNREADABLE = "AUDIO_UNREADABLE"

    # Only services see these.
    LEASE_LOST = "LEASE_LOST"
    BUDGET_RESERVED = "BUDGET_RESERVED"
    DIRECTORY_STALE = "DIRECTORY_STALE"
    STEERED = "STEERED"


_RETRYABLE = {
    Code.RATE_LIMITED,
    Code.RUNTIME_UNAVAILABLE,
    Code.PROVIDER_UNAVAILABLE,
    Code.STREAM_INTERRUPTED,
    Code.OUTPUT_EMPTY,
}


class BackstayError(Exception):
    """A failure that a caller may see. Its message quotes no prompt, argument or provider body.

    `code` is a plain string, since a newer server may send one that `Code` does not list.
    `retry_after` is the seconds until a limit that refused the call resets, if one did.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        retryable: bool | None = None,
        request_id: str = "",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = str(code)
        self.message = message
        self.retryable = code in _RETRYABLE if retryable is None else retryable
        self.request_id = request_id
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
