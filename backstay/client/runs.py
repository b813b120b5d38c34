"""Calls about runs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from backstay.agent.v1 import runs_pb2
from backstay.client.arguments import build, encode_json, key_or_new
from backstay.client.calls import Call, Page, field_of, listing
from backstay.client.mirrors import convert
from backstay.client.records import (
    Citation,
    IfBusy,
    RunInfo,
    RunStatus,
    Steering,
)
from backstay.errors import BackstayError, Code
from backstay.statuses import from_message

if TYPE_CHECKING:
    from pydantic import BaseModel


@dataclass(frozen=True)
class Ending:
    """How a run ended. It is a value, so that a run's error is never taken for the call's."""

    response: runs_pb2.GetRunResultResponse

    def output(self, model: type["BaseModel"] | None) -> Any:
        if self.response.HasField("error"):
            raise from_message(self.response.error)
        output = self.response.output_json
        return json.loads(output) if model is None else model.model_validate_json(output)

    def citations(self) -> tuple[Citation, ...]:
        return tuple(map(convert, self.response.citations))


def create_run(
    operation_key: str,
    run_input: object,
    session_id: str | None,
    if_busy: IfBusy,
    idempotency_key: str | None,
    history: Sequence[tuple[str, str]] = (),
) -> Call[str]:
    request = build(
        runs_pb2.CreateRunRequest,
        history=[build(runs_pb2.HistoryMessage, role=role, text=text) for role, text in history],
        operation_key=operation_key,
        input_json=encode_json("input", run_input),
        session_id=session_id,
        if_busy=if_busy,
        idempotency_key=key_or_new(idempotency_key),
    )
    return Call(request, attrgetter("run.run_id"))


def get_run(run_id: str) -> Call[RunInfo]:
    return Call(build(runs_pb2.GetRunRequest, run_id=run_id), field_of("run"))


def list_runs(
    *,
    status: RunStatus | None = None,
    operation_key: str | None = None,
    actor_id: str | None = None,
    page_size: int | None = None,
) -> Call[Page[RunInfo]]:
    """Iterates over the runs that the caller may read, newest first."""
    filters = {"status": status, "operation_key": operation_key, "actor_id": actor_id}
    return listing(runs_pb2.ListRunsRequest, "runs", limit=page_size, **filters)


def cancel_run(run_id: str, reason: str | None) -> Call[RunInfo]:
    return Call(build(runs_pb2.CancelRunRequest, run_id=run_id, reason=reason), field_of("run"))


def steer_run(run_id: str, message: str, idempotency_key: str | None) -> Call[Steering]:
    key = key_or_new(idempotency_key)
    request = build(runs_pb2.SteerRunRequest, run_id=run_id, message=message, idempotency_key=key)
    return Call(request, convert)


def get_run_result(run_id: str) -> Call[Ending]:
    return Call(build(runs_pb2.GetRunResultRequest, run_id=run_id), Ending)


def is_too_early(error: BackstayError) -> bool:
    """Whether `get_run_result` was refused only because the run has not ended."""
    return error.code == Code.RUN_CONFLICT and error.retryable
