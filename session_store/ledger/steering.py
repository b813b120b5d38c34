"""Messages that a user adds to a running turn.

Once one is taken in, the run can neither ask its model nor complete until its holder has put the
message in the turn. That is what makes the answer "injected" true.
"""

from collections.abc import Sequence

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Admit
from backstay.internal.store.v1.log_pb2 import Event, SteerReceived
from backstay.shared.limits import MAX_STEERS_PER_RUN
from session_store.ledger.audit import run_action
from session_store.ledger.events import record
from session_store.ledger.records import Run, Status
from session_store.ledger.state import Ledger


def steered_before(ledger: Ledger, request: Admit, key: bytes) -> tuple[Run, bytes] | None:
    """The run that took a message under this key, and the digest of that request."""
    run = ledger.runs.get(request.steered_run_id)
    digest = run and run.open_work.steers.get(key.hex())
    return (run, digest) if run and digest else None


def inject(ledger: Ledger, request: Admit, key: bytes, request_digest: bytes) -> Run | None:
    """The run that has taken the message, if it can. The message was judged for one release."""
    run = ledger.runs.get(request.steered_run_id)
    if (
        run is None
        or not request.injectable
        or run.status not in (Status.RUNNING, Status.PARKED)
        or (run.actor_id, run.release_digest) != (request.actor_id, request.release_digest)
        or len(run.open_work.steers) >= MAX_STEERS_PER_RUN
    ):
        return None
    run.open_work.steers[key.hex()] = request_digest
    record(ledger, run, Event(steer_received=SteerReceived(message=request.started.message)))
    ledger.audit.append(run_action(run, "run.steer", run.operation_key))
    return run


def require_delivered(run: Run, events: Sequence[Event]) -> None:
    waiting = len(run.open_work.steers) - run.open_work.steers_delivered
    for event in events if waiting else ():
        waiting -= event.HasField("steer_delivered")
        if waiting and event.WhichOneof("kind") in ("model_requested", "run_completed"):
            raise BackstayError(Code.STEERED, "A message has been added to the turn.")
