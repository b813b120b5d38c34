"""What this replica last wrote of busy workflows, so that their next steps need no read.

Nothing rests on its being current. The write compares each session's version as ever, and also
fails if the directory has changed since the steps were judged. It is then read and made again.
"""

import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cachetools import LRUCache

from backstay.internal.store.v1.changes_pb2 import Change
from backstay.shared.storage.keyring import Keyring
from session_store.ledger import budgets
from session_store.ledger.records import Run, Session
from session_store.ledger.state import Ledger
from session_store.tables import Codec

# Of a plain run, the ledger decides these on its row and its session's alone.
_ROUTINE = {"node_started", "node_advanced", "node_ended", "tool_requested", "tool_completed"}
# A grant's expiry is by PostgreSQL's clock, which is read at least so often.
_SECONDS_WITHOUT_READING = 1.0


class _Written(NamedTuple):
    session: Session
    run: Run


class Recent:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._codec = Codec(keyring)
        self._written: LRUCache[str, _Written] = LRUCache(256)  # By session.
        self._clock: tuple[datetime, float] | None = None

    def keep(self, ledger: Ledger) -> None:
        """After it has committed."""
        if ledger.assumed_revision is None:
            # While the directory changes, writes that assume otherwise would only fail.
            self._clock = None if ledger.actor_revisions else (ledger.now, time.monotonic())
        if self._written:
            for session_id in ledger.changed_sessions:
                self._written.pop(session_id, None)
        for addition in ledger.additions.values():
            if _is_plain(run := addition.run):
                self._written[run.session_id] = _Written(ledger.sessions[run.session_id], run)

    def ledger_for(self, changes: Sequence[Change]) -> Ledger | None:
        """Only if each of them is sure to be taken, so that the write checks them all."""
        if not (self._written and self._clock):
            return None
        read_now, read_at = self._clock
        if (since := time.monotonic() - read_at) > _SECONDS_WITHOUT_READING:
            return None
        ledger = Ledger(now=read_now + timedelta(seconds=since), digest=self._keyring.digest)
        for change in changes:
            written = self._written.pop(change.session_id, None)
            if not (written and _is_next_step(change, written.run)):
                return None
            # Copies, since the feed still shows the run as it has committed.
            ledger.sessions[change.session_id] = Session(*self._codec.session_row(written.session))
            ledger.put_run(self._codec.run(self._codec.run_row(written.run)))
        ledger.assumed_revision = min(change.directory_revision for change in changes)
        return ledger


def _is_plain(run: Run) -> bool:
    work = run.open_work
    return bool(work.nodes and run.worker_id) and not (
        work.attempts
        or work.waits
        or work.children
        or work.has_commands
        or work.has_work_items
        or budgets.applies(run)
    )


def _is_next_step(change: Change, run: Run) -> bool:
    append = change.append
    return (
        change.HasField("append")
        and change.HasField("directory_revision")
        and (change.run_id, append.lease_epoch, append.expected_version)
        == (run.id, run.lease_epoch, run.version)
        and not append.park
        and all(event.WhichOneof("kind") in _ROUTINE for event in append.events)
    )
