"""Erases deleted sessions, in steps so small that nobody's commits wait for them.

The rows say how far it has got, so any replica can carry on, and a step may be made twice. First
go the sessions that it delegated to, then its receipts and work items, then its checkpoints and the
events that no fork has inherited. One that is left without forks lets go of its parent, which may
then lose more.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable

from backstay.shared.storage.database import Database
from session_store.artifacts.attachments import detach
from session_store.ledger.closing import blank
from session_store.ledger.events import ENDINGS
from session_store.tables import COMMANDS, WORK_ITEM_COLUMNS, Codec

_ROWS_PER_STEP = 2000

_DUE = """
SELECT id::text FROM session_store.sessions WHERE state = 'deleted' ORDER BY sessions.id LIMIT 100
"""
_READ = """
SELECT version, greatest(erased_through, forked_at), last_sequence, parent_id::text, (
    SELECT max(forked_at) FROM session_store.sessions WHERE parent_id = session.id
), EXISTS (SELECT FROM session_store.children WHERE session_id = $1)
FROM session_store.sessions AS session WHERE id = $1 AND (state = 'deleted') IS TRUE
"""

# Every run has an ending. The one that closes a fork's cut turn names a run of another session.
_ERASE_SETTLED = f"""
WITH ended AS (
    SELECT ARRAY(
        SELECT run_id FROM session_store.events
        WHERE session_id = $1 AND sequence > $2 AND sequence <= $3 AND kind = ANY($4)
            AND session_id = (SELECT session_id FROM session_store.runs WHERE id = run_id)
    ) AS ids
), receipts AS (
    DELETE FROM session_store.commands
    WHERE run_id = ANY((SELECT ids FROM ended)::uuid[]) AND sealed_receipt IS NOT NULL
), decisions AS (
    DELETE FROM session_store.work_items
    WHERE run_id = ANY((SELECT ids FROM ended)::uuid[]) AND outcome IS NOT NULL
)
SELECT
    ARRAY(
        SELECT ({COMMANDS.columns()}) FROM session_store.commands
        WHERE run_id = ANY(ids) AND sealed_receipt IS NULL
    ),
    ARRAY(
        SELECT ({WORK_ITEM_COLUMNS}) FROM session_store.work_items
        WHERE run_id = ANY(ids) AND (outcome IS NULL) IS TRUE
    )
FROM ended
"""
_RESEAL_COMMAND = """
UPDATE session_store.commands SET sealed_call = $3 WHERE run_id = $1 AND tool_call_id = $2
"""
_RESEAL_WORK_ITEM = "UPDATE session_store.work_items SET sealed_call = $2 WHERE id = $1"
_ADVANCE = """
UPDATE session_store.sessions SET erased_through = greatest(erased_through, $2) WHERE id = $1
"""


def _erase_some(conditions: dict[str, str]) -> str:
    """It says whether there were any rows, and not whether it got them: another eraser may have."""
    steps, tests = [], []
    for table, condition in conditions.items():
        rows = f"SELECT ctid FROM session_store.{table} WHERE session_id = $1 AND {condition}"
        some = f"ARRAY({rows} LIMIT {_ROWS_PER_STEP})"
        steps.append(f"{table} AS (DELETE FROM session_store.{table} WHERE ctid = ANY({some}))")
        tests.append(f"EXISTS ({rows})")
    return f"WITH {', '.join(steps)} SELECT {' OR '.join(tests)}"


_ERASE_ROWS = _erase_some(
    dict.fromkeys(("events", "uses", "withholdings"), "sequence > $2")
    | dict.fromkeys(("checkpoints", "children", "client_sessions", "client_receipts"), "true")
)

# The parent's version rises whatever its state, so that an eraser who has just counted its forks
# counts again. The main query runs first, so the rows are locked in the order of their age.
_FINISH = """
WITH finished AS (
    UPDATE session_store.sessions
    SET state = 'erased', version = version + 1, parent_id = nullif(parent_id, $3)
    WHERE id = $1 AND version = $2
)
UPDATE session_store.sessions
SET state = CASE state WHEN 'erased' THEN 'deleted' ELSE state END, version = version + 1
WHERE id = $3
"""


class Eraser:
    def __init__(
        self,
        database: Database,
        codec: Codec,
        delete_children: Callable[[str], Awaitable[list[str]]],
    ) -> None:
        self._delete_children = delete_children
        self._database = database
        self._codec = codec
        self._turn = asyncio.Lock()  # So that erasing takes one connection at most.

    async def erase(self, session_ids: list[str], seconds: float) -> bool:
        """Whether it got to the end in time. They take turns, so a huge one delays no other."""
        due, deadline = deque(session_ids), time.monotonic() + seconds
        while due and time.monotonic() < deadline:
            async with self._turn:
                due += await self._step(due.popleft())
        return not due

    async def catch_up(self) -> None:
        while rows := await self._database.fetch(_DUE):
            await self.erase([row[0] for row in rows], seconds=5)

    async def _step(self, session_id: str) -> list[str]:
        """Gives the sessions that may have more to erase."""
        row = await self._database.fetch_row(_READ, session_id)
        if row is None:
            return []
        version, erased_through, last_sequence, parent_id, inherited, has_children = row
        if has_children and (deleted := await self._delete_children(session_id)):
            return [*deleted, session_id]
        if erased_through < last_sequence:
            through = min(erased_through + _ROWS_PER_STEP, last_sequence)
            await self._erase_calls(session_id, erased_through, through)
            return [session_id]
        ((found,),) = await self._database.fetch(_ERASE_ROWS, session_id, inherited or 0)
        if found:
            return [session_id]
        await detach(self._database, session_id)
        released = None if inherited else parent_id
        await self._database.fetch(_FINISH, session_id, version, released)
        return [session_id, released] if released else [session_id]

    async def _erase_calls(self, session_id: str, after: int, through: int) -> None:
        """A call whose outcome is still open stays, without its arguments."""
        fetch, codec = self._database.fetch, self._codec
        ((commands, items),) = await fetch(_ERASE_SETTLED, session_id, after, through, [*ENDINGS])
        for command in map(codec.command, commands):
            blank(command)
            *_, sealed_call, _ = codec.command_row(command)
            await fetch(_RESEAL_COMMAND, command.run_id, command.tool_call_id, sealed_call)
        for item in map(codec.work_item, items):
            blank(item)
            *_, sealed_call, _, _, _ = codec.work_item_row(item)
            await fetch(_RESEAL_WORK_ITEM, item.id, sealed_call)
        await fetch(_ADVANCE, session_id, through)
