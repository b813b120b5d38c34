"""A replica's end of the audit log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from backstay.errors import BackstayError
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.audit import facts_json
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.tasks import Batcher, repeating
from session_store.audit.chain import ChainWriter
from session_store.audit.heads import CHECKPOINT, EACH_CHAIN, format_heads
from session_store.audit.records import Head
from session_store.audit.totals import add_up

_CHECKPOINT_SECONDS = 60
_TOTALS_SECONDS = 10

_READ_HEADS = f"""{EACH_CHAIN}
SELECT chain, position, link FROM chains, LATERAL (
    SELECT position, link FROM session_store.audit WHERE chain = chains.chain
    ORDER BY position DESC LIMIT 1
) AS head
"""


class AuditLog:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        # Commits have a chain to themselves, so no number of reads or refusals can hold one up.
        self.commits = ChainWriter(database.for_commits, keyring, 0)
        self._others = ChainWriter(database, keyring, 1)
        self._database = database
        self._checkpointed = 0
        self._batcher = Batcher(self._record_together)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with (
            repeating(self.checkpoint, pause=_CHECKPOINT_SECONDS),
            repeating(self._add_up, pause=_TOTALS_SECONDS),
        ):
            yield
        with suppress(BackstayError, TimeoutError):
            await asyncio.wait_for(self.checkpoint(), 1)

    async def fetch(self, action: Action, steps: str, *arguments: Any) -> list[asyncpg.Record]:
        """Run a `WITH` list. If its step `done` gives rows, record the action and return them."""
        if not action.name:
            raise ValueError("The request does not say what to record.")
        return await self._others.append([action], steps, arguments, if_done=True)

    async def record(self, *actions: Action, write_id: bytes = b"") -> None:
        """Those without an id share writes, so many readers never queue ahead of a revocation."""
        if write_id:
            await self._others.append(actions, write_id=write_id)
        else:
            await self._batcher.submit(actions)

    async def _record_together(self, groups: list[tuple[Action, ...]]) -> list[None]:
        await self._others.append([each for group in groups for each in group])
        return [None] * len(groups)

    async def checkpoint(self) -> None:
        """Note every chain's head in two of them, so that none can lose its end unnoticed."""
        writers = (self.commits, self._others)
        appended = sum(writer.appended for writer in writers)
        if appended == self._checkpointed:
            return
        heads = {row[0]: Head(*row[1:]) for row in await self._database.fetch(_READ_HEADS)}
        noted = Action(name=CHECKPOINT, facts_json=facts_json({"head": format_heads(heads)}))
        for writer in writers:
            await writer.append([noted])
        self._checkpointed = appended + len(writers)

    async def _add_up(self) -> None:
        await add_up(self._database)
