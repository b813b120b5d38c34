"""Starts a run on the lease that it expects, so that its first append commits with its admission.

An engine acts only on what has committed, and the store refuses that append unless it has given
this very lease. So a wrong guess costs only the work, and the run begins again on its real one.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from backstay.internal.store.v1.changes_pb2 import Change, Lease
from backstay.shared import tracing
from backstay.shared.release import Release

# Where the session's history is likely to end. None unless the engine would get to its first
# commit without calling anyone or altering anything.
Foresee = Callable[[Release, Change], int | None]


class HeadStart(NamedTuple):
    lease: Lease
    task: asyncio.Task[None]

    def fits(self, given: Lease) -> bool:
        return self.lease.history_through == given.history_through == given.started_sequence - 1


def foreseen_lease(release: Release, change: Change, foresee: Foresee) -> Lease | None:
    admit = change.admit
    if admit.steered_run_id or admit.no_room or admit.HasField("refusal"):
        return None
    if (history_through := foresee(release, change)) is None:
        return None
    return Lease(
        run_id=change.run_id,
        session_id=change.session_id,
        actor_id=admit.actor_id,
        operation_key=admit.operation_key,
        release_digest=admit.release_digest,
        epoch=1,
        history_through=history_through,
        started_sequence=history_through + 1,
        seconds_left=admit.timeout_seconds,
        traceparent=tracing.traceparent(),
    )
