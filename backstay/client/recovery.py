"""Decides what follows a failed attempt: a pause and another attempt, success, or an error.

The clients only wait and iterate. Every decision is made here, once for both.
"""

import random
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from grpc_status.rpc_status import GRPC_DETAILS_METADATA_KEY

from backstay.agent.v1 import runs_pb2
from backstay.client.arguments import build
from backstay.client.calls import Call
from backstay.client.connection import Connection
from backstay.client.events import Event, RunEnded, read_event
from backstay.errors import BackstayError, Code
from backstay.statuses import from_rpc_error

FIRST_PAUSE = 0.05
LONGEST_PAUSE = 1.0


class Backoff:
    """Spaces the starts of attempts further and further apart, and times an outage."""

    def __init__(self, retry_for: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._retry_for = retry_for
        self._clock = clock
        self._spacing = FIRST_PAUSE
        self._attempt_start = clock()
        self._give_up_at: float | None = None

    def note_progress(self) -> None:
        self._spacing = FIRST_PAUSE

    def pause(self, *, had_contact: bool = False) -> float | None:
        """How long to wait after a failed attempt, or None when the outage has lasted too long."""
        now = self._clock()
        next_start = max(now, self._attempt_start + self._spacing * random.uniform(0.5, 1))
        if had_contact:
            self._give_up_at = None
        else:
            if self._give_up_at is None:
                self._give_up_at = now + self._retry_for
            if now >= self._give_up_at:
                return None
            next_start = min(next_start, self._give_up_at)
        self._attempt_start = next_start
        self._spacing = min(2 * self._spacing, LONGEST_PAUSE)
        return next_start - now


class Attempts:
    """The attempts at one unary call. All of them send the same request."""

    def __init__(self, connection: Connection, call: Call[Any]) -> None:
        self._connection = connection
        self._call = call
        self._backoff = Backoff(connection.timing.retry_for)
        self._repeated = False

    def send(self) -> Any:
        return self._connection.send(self._call.request, self._connection.timing.timeout)

    def pause_after(self, failure: grpc.RpcError) -> float | None:
        """How long to wait, or None if an earlier attempt did the work. Otherwise it raises."""
        error = from_rpc_error(failure)
        if self._repeated and error.code == self._call.already_done:
            return None
        if not (self._call.repeatable and _is_outage(error)):
            raise error from failure
        if (pause := self._backoff.pause()) is None:
            target = self._connection.target_of(self._call.request)
            raise _gave_up(error, self._connection, target) from failure
        self._repeated = True
        return pause


class Watch:
    """Follows one run over as many streams as that takes.

    Every stream has a deadline, at which the next takes over from the cursor. So a silent stream
    is just one more broken stream, and finding it takes no timer or thread.
    """

    def __init__(self, connection: Connection, run_id: str, after: int, ending_only: bool) -> None:
        self._connection = connection
        self._run_id = run_id
        self._cursor = after
        self._ending_only = ending_only
        self._backoff = Backoff(connection.timing.retry_for)
        self._had_contact = False
        self._ended = False

    def open(self) -> Any:
        self._had_contact = False
        wanted = {"after": self._cursor, "ending_only": self._ending_only}
        request = build(runs_pb2.WatchRunRequest, run_id=self._run_id, **wanted)
        return self._connection.send(request, self._connection.timing.stream_timeout)

    def receive(self, response: runs_pb2.WatchRunResponse) -> Iterator[Event]:
        self._had_contact = True
        for message in response.events:
            if message.sequence <= self._cursor:
                continue
            self._cursor = message.sequence
            self._backoff.note_progress()
            if event := read_event(message):
                self._ended = isinstance(event, RunEnded)
                yield event

    def pause_after(self, failure: grpc.RpcError) -> float | None:
        """How long to wait, or None if the run's last event has been seen. Otherwise it raises."""
        if self._ended:
            return None
        error = from_rpc_error(failure)
        if not (_is_outage(error) or _was_reset(failure)):
            raise error from failure
        if (pause := self._backoff.pause(had_contact=self._had_contact)) is None:
            advice = f" The run is not cancelled: resume with `events(after={self._cursor})`."
            raise _gave_up(error, self._connection, self._connection.target, advice) from failure
        return pause


def _is_outage(error: BackstayError) -> bool:
    return error.code == Code.RUNTIME_UNAVAILABLE and error.retryable


def _was_reset(failure: grpc.RpcError) -> bool:
    """A proxy that cuts a stream short causes these statuses, but not a service's details."""
    trailers: Any = failure.trailing_metadata() or ()
    explained = any(key == GRPC_DETAILS_METADATA_KEY for key, _ in trailers)
    return failure.code() in (grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN) and not explained


def _gave_up(
    last: BackstayError, connection: Connection, target: object, advice: str = ""
) -> BackstayError:
    where = f" on {target}" if isinstance(target, str) else ""
    if isinstance(target, str) and connection.assumes_tls(target):
        advice += (
            " If it serves no TLS, pass `insecure=True`, or to a command BACKSTAY_INSECURE=true."
        )
    return BackstayError(
        Code.RUNTIME_UNAVAILABLE,
        f"{last.message} Gave up{where} after {connection.timing.retry_for:g} s.{advice}",
        request_id=last.request_id,
    )
