"""What this replica last wrote of its sessions, so that their next changes need no read.

Nothing rests on its being current. The write compares each session's version as ever, and also
fails if the release, the directory or a limit has changed. The batch is then read and made again.
"""

import math
import time
from collections import OrderedDict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from backstay.shared.storage.keyring import Keyring
from session_store.ledger import apply, budgets
from session_store.ledger.records import Run, Session
from session_store.ledger.state import Ledger

_MOST_SESSIONS = 1024
# Deadlines and grants go by PostgreSQL's clock, which is read at least so often.
_SECONDS_WITHOUT_READING = 1.0
# After a wrong guess, since each wastes a write. Longer for admissions, as a session's turns may
# well go to different replicas.
_SECONDS_OF_DOUBT = 1.0
_SECONDS_OF_DOUBTING_ADMISSIONS = 30.0


class _Written(NamedTuple):
    session: Session
    run: Run | None  # Its only open one.


class _Reading(NamedTuple):
    now: datetime
    monotonic: float
    release_revision: int


class Recent:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._written: OrderedDict[str, _Written] = OrderedDict()  # Each leaves as it is used.
        self._unlimited: LRUCache[str, bool] = LRUCache(_MOST_SESSIONS)  # By actor.
        self._reading: _Reading | None = None
        self._directory_revision = 0
        self._missed_at = -math.inf

    def keep(self, ledger: Ledger) -> None:
        """After it has committed."""
        for session_id in ledger.changed_sessions:
            match ledger.open_runs(session_id):
                case []:
                    self._written[session_id] = _Written(ledger.sessions[session_id], None)
                case [run] if _is_plain(run):
                    self._written[session_id] = _Written(ledger.sessions[session_id], run)
                case _:
                    self._written.pop(session_id, None)
        while len(self._written) > _MOST_SESSIONS:
            self._written.popitem(last=False)

    def doubt(self) -> None:
        """After an assumed ledger has failed to commit."""
        self._missed_at = time.monotonic()

    def decide(self, changes: Sequence[Change]) -> tuple[Ledger, list[Outcome]] | None:
        """Only if each change alters its session, so that the write checks all that was assumed."""
        if (ledger := self._assume(changes)) is None:
            return None
        outcomes = [apply(ledger, change) for change in changes]
        if (
            ledger.unread
            or any(outcome.HasField("error") for outcome in outcomes)
            or any(change.session_id not in ledger.changed_sessions for change in changes)
        ):
            return None
        return ledger, outcomes

    def learn(self, ledger: Ledger) -> None:
        """From one that has just been read, and before a slow write can age its clock."""
        self._reading = _Reading(ledger.now, time.monotonic(), ledger.release_revision)
        self._directory_revision = max([self._directory_revision, *ledger.actor_revisions.values()])
        for run in ledger.runs.values():
            subjects = (run.tenant, run.actor_id), (run.tenant, "")
            self._unlimited[run.actor_id] = ledger.limits.keys().isdisjoint(subjects)

    def _assume(self, changes: Sequence[Change]) -> Ledger | None:
        reading, moment = self._reading, time.monotonic()
        if reading is None or moment - self._missed_at < _SECONDS_OF_DOUBT:
            return None
        since = moment - reading.monotonic
        revisions = (c.directory_revision for c in changes if c.HasField("directory_revision"))
        oldest = min(revisions, default=None)
        is_behind = oldest is not None and oldest < self._directory_revision
        admitted = {change.run_id for change in changes if change.HasField("admit")}
        is_known = all(self._knows(change, admitted) for change in changes)
        if since > _SECONDS_WITHOUT_READING or is_behind or not is_known:
            return None
        ledger = Ledger(
            now=reading.now + timedelta(seconds=since),
            digest=self._keyring.digest,
            release_revision=reading.release_revision,
            is_assumed=True,
            assumed_revision=oldest,
        )
        for session_id in {change.session_id for change in changes}:
            if written := self._written.pop(session_id, None):
                session, run = written
                ledger.sessions[session_id] = replace(session, version=session.version + 1)
                if run:  # A copy, since the feed still shows how far the run has committed.
                    ledger.put_run(replace(run))
        return ledger

    def _knows(self, change: Change, admitted: set[str]) -> bool:
        written, admit = self._written.get(change.session_id), change.admit
        match change.WhichOneof("kind"):
            case "open_session":
                return True
            case "append" if change.run_id in admitted:
                return True
            case "append":
                return bool(written and written.run and self._unlimited.get(written.run.actor_id))
            case "admit" if admit.worker_id and not (admit.steered_run_id or admit.HasField("job")):
                is_idle = admit.new_session if written is None else written.run is None
                is_trusted = time.monotonic() - self._missed_at > _SECONDS_OF_DOUBTING_ADMISSIONS
                return is_idle and is_trusted and self._unlimited.get(admit.actor_id, False)
        return False


def _is_plain(run: Run) -> bool:
    """Whether the ledger decides on its row and its session's alone."""
    work = run.open_work
    return bool(run.worker_id) and not (
        work.waits
        or work.children
        or work.has_commands
        or work.has_work_items
        or budgets.applies(run)
    )
