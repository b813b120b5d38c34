"""Short ways to write what a server sends."""

import grpc
import pytest

from backstay.agent.v1 import events_pb2, runs_pb2
from backstay.errors import BackstayError, Code

TOKEN = "secret-token"
RUN_ID = "run-1"
PATIENCE = 20  # How long a test waits for something that should happen at once.

UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
NOT_ENDED = BackstayError(Code.RUN_CONFLICT, "The run has not ended.", retryable=True)


def event(sequence, **kind):
    return events_pb2.RunEvent(run_id=RUN_ID, sequence=sequence, **kind)


def delta(sequence, text="x"):
    return event(sequence, output_delta={"step_id": "step-1", "text": text})


def completed(sequence):
    return event(sequence, run_completed={})


def from_the_future(sequence):
    """An event whose kind is field 1000, which these protos do not have."""
    return events_pb2.RunEvent.FromString(event(sequence).SerializeToString() + b"\xc2\x3e\x00")


def batch(*events):
    """With no events, a heartbeat."""
    return runs_pb2.WatchRunResponse(events=events)


def output(json):
    return runs_pb2.GetRunResultResponse(status=runs_pb2.RUN_STATUS_COMPLETED, output_json=json)


def sequences(events):
    return [each.sequence for each in events]


def raises(code, match=None):
    return pytest.raises(BackstayError, match=match, check=lambda error: error.code == code)
