"""Errors on the gRPC wire: a standard status, and a `google.rpc.ErrorInfo` with the stable code."""

from collections.abc import Iterable
from datetime import timedelta
from typing import cast

import grpc
from google.rpc import error_details_pb2, status_pb2

from backstay.agent.v1 import events_pb2
from backstay.errors import BackstayError, Code

DOMAIN = "backstay"
_DETAILS_KEY = "grpc-status-details-bin"

_STATUS_BY_CODE: dict[str, grpc.StatusCode] = {
    Code.INVALID_INPUT: grpc.StatusCode.INVALID_ARGUMENT,
    Code.PAYLOAD_TOO_LARGE: grpc.StatusCode.INVALID_ARGUMENT,
    Code.UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    Code.FORBIDDEN: grpc.StatusCode.PERMISSION_DENIED,
    Code.OPERATION_DISABLED: grpc.StatusCode.PERMISSION_DENIED,
    Code.LICENSE_NOT_ALLOWED: grpc.StatusCode.PERMISSION_DENIED,
    Code.NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    Code.OPERATION_NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    Code.ALREADY_EXISTS: grpc.StatusCode.ALREADY_EXISTS,
    Code.CURSOR_EXPIRED: grpc.StatusCode.OUT_OF_RANGE,
    Code.RATE_LIMITED: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Code.BUDGET_EXCEEDED: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Code.RUNTIME_UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
    Code.SESSION_PROVIDER_FAILED: grpc.StatusCode.INTERNAL,
    Code.INTERNAL: grpc.StatusCode.INTERNAL,
}

_UNREACHABLE = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
}


def to_status(
    error: BackstayError, request_id: str
) -> tuple[grpc.StatusCode, str, tuple[tuple[str, bytes]]]:
    """The arguments of `abort`: status code, details and trailing metadata."""
    code = _STATUS_BY_CODE.get(error.code, grpc.StatusCode.FAILED_PRECONDITION)
    status = status_pb2.Status(code=code.value[0], message=error.message)
    facts = {"retryable": str(error.retryable).lower(), "requestId": request_id}
    status.details.add().Pack(
        error_details_pb2.ErrorInfo(reason=error.code, domain=DOMAIN, metadata=facts)
    )
    if error.retry_after is not None:
        delay = timedelta(seconds=error.retry_after)
        status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=delay))
    return code, error.message, ((_DETAILS_KEY, status.SerializeToString()),)


def from_rpc_error(failure: grpc.RpcError) -> BackstayError:
    """What a failed call means, whether a service refused it or gRPC itself did."""
    metadata = cast("Iterable[tuple[str, bytes]]", failure.trailing_metadata() or ())
    details = next((value for key, value in metadata if key == _DETAILS_KEY), None)
    packed = status_pb2.Status.FromString(details).details if details else ()
    retry = error_details_pb2.RetryInfo()
    has_delay = any(detail.Unpack(retry) for detail in packed)
    for detail in packed:
        info = error_details_pb2.ErrorInfo()
        if detail.Unpack(info) and info.domain == DOMAIN:
            return BackstayError(
                info.reason,
                failure.details() or "",
                retryable=info.metadata["retryable"] == "true",
                request_id=info.metadata["requestId"],
                retry_after=retry.retry_delay.ToTimedelta().total_seconds() if has_delay else None,
            )
    status = failure.code()
    if status in _UNREACHABLE:
        return BackstayError(
            Code.RUNTIME_UNAVAILABLE, f"A Backstay service did not answer ({status.name})."
        )
    if status is grpc.StatusCode.RESOURCE_EXHAUSTED:
        return BackstayError(Code.PAYLOAD_TOO_LARGE, "The message is over gRPC's size limit.")
    return BackstayError(Code.INTERNAL, f"The call failed with gRPC status {status.name}.")


def to_message(error: BackstayError, request_id: str = "") -> events_pb2.Error:
    return events_pb2.Error(
        code=error.code, message=error.message, retryable=error.retryable, request_id=request_id
    )


def from_message(error: events_pb2.Error) -> BackstayError:
    return BackstayError(
        error.code, error.message, retryable=error.retryable, request_id=error.request_id
    )
