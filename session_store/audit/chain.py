"""Appends records to a chain, in the same statement as what they record.

Nothing is locked between statements. A writer remembers its chain's head, and the primary key
refuses it if anything else has been appended since: by another replica, or by a write of its own
whose answer was lost. It then moves to another chain, so writers soon have one each.

A writer never goes back to an earlier head. If records vanish under it, the gap stays as evidence.
"""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import asyncpg

from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.audit_pb2 import Action
from backstay.shared import metrics
from backstay.shared.logs import log
from backstay.shared.storage.connections import cause_of
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.records import AUDIT, CHAINS, Head, link_of

_TRIES = 8

_READ_HEAD = """
SELECT position, link FROM session_store.audit WHERE chain = $1 ORDER BY position DESC LIMIT 1
"""
# The division undoes an insert that went through.
_REHEARSE = f"WITH tried AS ({AUDIT.insert(1)} RETURNING 0 AS zero) SELECT 1 / max(zero) FROM tried"


@cache
def _with_records(statement: str, parameters: int, if_done: bool) -> str:
    insert = AUDIT.insert(parameters + 1)
    if if_done:
        insert += " WHERE EXISTS (SELECT FROM done)"
        return f"{statement}, audited AS ({insert}) SELECT * FROM done"
    if statement.startswith("WITH "):
        return f"WITH audited AS ({insert}), {statement.removeprefix('WITH ')}"
    return f"WITH audited AS ({insert}) {statement}"


class ChainWriter:
    def __init__(self, database: Database, keyring: Keyring, first_chain: int) -> None:
        self.chain = first_chain
        self.head: Head | None = None
        self.appended = 0
        self._database = database
        self._keyring = keyring
        self._turn = asyncio.Lock()
        self._refused = False

    async def append(
        self,
        actions: Sequence[Action],
        statement: str = "SELECT",
        arguments: Sequence[Any] = (),
        *,
        if_done: bool = False,
        write_id: bytes = b"",
    ) -> list[asyncpg.Record]:
        """Run the statement and record the actions, both or neither."""
        if not actions:
            return await self._database.fetch(statement, *arguments)
        statement = _with_records(statement, len(arguments), if_done)
        async with self._turn:
            for _ in range(_TRIES):
                head = self.head = self.head or await self._read_head()
                columns, following = self._linked(actions, head, write_id)
                try:
                    rows = await self._database.fetch(statement, *arguments, *columns)
                except asyncpg.PostgresError as error:
                    constraint = getattr(error, "constraint_name", None)
                    if constraint == "audit_written_once":
                        return []
                    if constraint != "audit_pkey":
                        if getattr(error, "table_name", None) in (None, "audit"):
                            await self._require_writable(columns)
                        raise
                    # By two, so that a replica's own two writers never meet.
                    self.chain, self.head = (self.chain + 2) % CHAINS, None
                    continue
                if rows or not if_done:
                    self.head = following
                    self.appended += len(actions)
                    self._note_success()
                return rows
        raise BackstayError(Code.RUNTIME_UNAVAILABLE, "The audit log is busy.")

    def _linked(
        self, actions: Sequence[Action], head: Head, write_id: bytes
    ) -> tuple[list[Any], Head]:
        (position, link), now, rows = head, datetime.now(UTC), []
        for each in actions:
            position += 1
            row = (
                *(self.chain, position, now, each.tenant, each.actor_id, each.name, each.target),
                *(each.run_id or None, each.code, each.facts_json, each.digest, each.redactions),
                *(each.repeats, write_id),
            )
            link, write_id = link_of(self._keyring, link, row), b""
            rows.append((*row, link))
        return list(zip(*rows, strict=True)), Head(position, link)

    async def _read_head(self) -> Head:
        try:
            return Head(*await self._database.fetch_row(_READ_HEAD, self.chain) or ())
        except asyncpg.PostgresError as error:
            raise self._outage(error) from None

    async def _require_writable(self, columns: list[Any]) -> None:
        """Tells a log that refuses writes, which work waits out, from a fault of the statement."""
        try:
            await self._database.fetch(_REHEARSE, *columns)
        except (asyncpg.DataError, asyncpg.UniqueViolationError):
            pass
        except asyncpg.PostgresError as error:
            raise self._outage(error) from None

    def _outage(self, error: asyncpg.PostgresError) -> BackstayError:
        metrics.AUDIT_FAILURES.inc()
        if not self._refused:
            log.error("the audit log cannot be written", extra={"cause": cause_of(error)})
        self._refused = True
        return BackstayError(Code.RUNTIME_UNAVAILABLE, "The audit log cannot be written.")

    def _note_success(self) -> None:
        if self._refused:
            log.info("the audit log can be written again")
        self._refused = False
