"""A replica's end of the audit log."""

from typing import Any

import asyncpg

from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.chain import ChainWriter


class AuditLog:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        # Commits have a chain to themselves, so no number of reads or refusals can hold one up.
        self.commits = ChainWriter(database, keyring, 0)
        self._others = ChainWriter(database, keyring, 1)

    async def fetch(self, action: Action, steps: str, *arguments: Any) -> list[asyncpg.Record]:
        """Run a `WITH` list. If its step `done` gives rows, record the action and return them."""
        if not action.name:
            raise ValueError("The request does not say what to record.")
        return await self._others.append([action], steps, arguments, if_done=True)

    async def record(self, *actions: Action, write_id: bytes = b"") -> None:
        await self._others.append(actions, write_id=write_id)
