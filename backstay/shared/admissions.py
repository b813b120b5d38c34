"""For a run whose input a service makes itself, as opposed to one that a caller sends."""

from typing import Any

import msgspec

from backstay.internal.store.v1.changes_pb2 import Admit, Change
from backstay.shared.guard import Guard
from backstay.shared.inputs import first_event
from backstay.shared.release import Operation
from backstay.shared.screening import Screen


def own_admission(
    guard: Guard, operation: Operation, given: Any, *, tenant: str, actor_id: str, run_id: str = ""
) -> Change:
    """Under the current release, in a new session that has the run's id."""
    admit = Admit(
        tenant=tenant,
        actor_id=actor_id,
        operation_key=operation.key,
        release_digest=guard.release_digest,
        new_session=True,
        timeout_seconds=operation.timeout_seconds,
        started=first_event(operation, given, msgspec.json.encode(given)),
        runtime=operation.runtime,
    )
    Screen.of(guard.release, operation).pin(admit.started)
    return Change(session_id=run_id, run_id=run_id, directory_revision=guard.revision, admit=admit)
