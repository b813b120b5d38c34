"""Group commit: the changes of every stream that queued during one write make up the next."""

import asyncio
import random
import time
from collections.abc import Callable, Sequence

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.changes_pb2 import Change, Outcome
from backstay.shared import metrics, tracing
from backstay.shared.failures import as_told
from backstay.shared.tasks import Batcher, is_outage
from backstay.statuses import to_message
from session_store.grants import Grants
from session_store.ledger import apply
from session_store.ledger.closing import keep_nothing_of_the_deleted
from session_store.ledger.state import Ledger
from session_store.measures import count_events, trace_changes
from session_store.recent import Recent
from session_store.rows import Overtaken, Rows

_TRIES = 5


class Writer:
    def __init__(
        self,
        rows: Rows,
        recent: Recent,
        grants: Grants,
        trust_lapses: Callable[[], bool],
        on_commit: Callable[[Ledger], None],
    ) -> None:
        self._rows = rows
        self._recent = recent
        self._grants = grants
        self._trust_lapses = trust_lapses
        self._on_commit = on_commit
        self._batcher = Batcher(self._commit_together)

    def commit(self, changes: Sequence[Change]) -> asyncio.Future[list[Outcome]]:
        return self._batcher.submit(changes)

    async def _commit_together(self, groups: list[Sequence[Change]]) -> list[list[Outcome]]:
        changes, began_ns = [change for group in groups for change in group], time.time_ns()
        with metrics.COMMIT_SECONDS.time():
            outcomes = await self._commit(changes)
        metrics.CHANGES.inc(len(changes))
        if tracing.is_on():
            trace_changes(changes, outcomes, began_ns)
        in_order = iter(outcomes)
        return [[next(in_order) for _ in group] for group in groups]

    async def _commit(self, changes: list[Change]) -> list[Outcome]:
        """A batch that will not go through is halved, so that one change holds up no other."""
        try:
            return await self._try_until_first(changes)
        except Exception as error:
            if is_outage(error):
                raise
            if len(changes) > 1:
                half = len(changes) // 2
                return await self._commit(changes[:half]) + await self._commit(changes[half:])
            if isinstance(error, Overtaken):
                raise BackstayError(Code.RUNTIME_UNAVAILABLE, "The session is busy.") from None
            failure = as_told(error, "a change failed", run_id=changes[0].run_id)
            return [Outcome(error=to_message(failure))]

    async def _try_until_first(self, changes: list[Change]) -> list[Outcome]:
        relatives: set[str] = set()
        for tried in range(_TRIES):
            if tried > 1:
                await asyncio.sleep(random.uniform(0, 0.005))
            assumed = None if tried else self._recent.decide(changes)
            ledger, outcomes = assumed or await self._decide(changes, relatives)
            if ledger.changed_sessions:
                keep_nothing_of_the_deleted(ledger)
                try:
                    await self._rows.write(ledger)
                except Overtaken:
                    if assumed:
                        self._recent.doubt()
                    continue
                self._recent.keep(ledger)
                self._on_commit(ledger)
                count_events(ledger)
            self._grants.issue(ledger, changes, outcomes)
            return outcomes
        raise Overtaken

    async def _decide(
        self, changes: list[Change], relatives: set[str]
    ) -> tuple[Ledger, list[Outcome]]:
        """Only deciding shows which parents and children it takes, which are added to the read."""
        while True:
            trust_lapses = self._trust_lapses()
            ledger = await self._rows.read(changes, trust_lapses=trust_lapses, also=relatives)
            outcomes = [apply(ledger, change) for change in changes]
            if ledger.unread <= relatives:
                self._recent.learn(ledger)
                return ledger, outcomes
            relatives |= ledger.unread
