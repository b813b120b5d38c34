"""Reads a batch's rows in one statement, and writes what it changed in another.

No transaction stays open between the two, so a store that freezes holds no lock. The write instead
compares each session's version, and fails whole if another replica got there first.
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import asyncpg
import msgspec

from backstay.internal.store.v1.changes_pb2 import Change
from backstay.shared.release import AGENT
from backstay.shared.sources import SESSION
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.chain import ChainWriter
from session_store.background.announcements import WEBHOOK_DELIVERIES, Announcements
from session_store.forgetting import uses
from session_store.forgetting.tombstones import tombstone_steps
from session_store.ledger import budgets
from session_store.ledger.records import Session
from session_store.ledger.state import TENANT_PREFIX, Ledger, idempotency_digest
from session_store.log import event_row
from session_store.tables import (
    CHILDREN,
    COMMANDS,
    EVENTS,
    RUN_COLUMNS,
    RUNS,
    SESSIONS,
    WORK_ITEM_COLUMNS,
    WORK_ITEMS,
    Codec,
    Row,
    Table,
)
from session_store.usage import rows as usage


class Overtaken(Exception):
    """Another replica wrote one of the sessions. Nothing was written: read again."""


# OFFSET 0 keeps each lateral query a lookup by run.
_OF_OPEN_OR_NAMED_CALLS = """
    WHERE run_id = concerned.id AND tool_call_id = ANY(ARRAY(
        SELECT jsonb_object_keys(ids) FROM (
            VALUES (open_work -> 'calls'), (open_work -> 'waits'), ($7::jsonb -> concerned.id::text)
        ) AS wanted (ids)
    ))
    OFFSET 0
"""
_READ = f"""
WITH concerned AS (
    SELECT * FROM session_store.runs WHERE session_id = ANY($1) AND ended_at IS NULL
    UNION ALL
    SELECT * FROM session_store.runs WHERE id = ANY($2) AND ended_at IS NOT NULL
    UNION ALL
    SELECT * FROM session_store.runs WHERE idempotency_digest = ANY($3)
)
SELECT
    now(),
    (SELECT release_revision FROM session_store.directory WHERE only_row),
    ARRAY(
        SELECT (id, revision) FROM session_store.actors WHERE revision > $5
        UNION ALL
        SELECT ('{TENANT_PREFIX}' || id, revision) FROM session_store.tenants WHERE revision > $5
    ),
    ARRAY(SELECT (id::text, expires_at > now()) FROM session_store.workers WHERE $6),
    ARRAY(
        SELECT (wanted, $8 - (SELECT count(*) FROM (
            SELECT FROM session_store.runs
            WHERE status = 'accepted' AND blocked_by IS NULL AND runtime = wanted LIMIT $8
        ) AS queued))
        FROM unnest($10::text[]) AS wanted
    ),
    ARRAY(SELECT ({SESSIONS.columns()}) FROM session_store.sessions WHERE id = ANY($1)),
    ARRAY(SELECT ({RUN_COLUMNS}, CASE WHEN id = ANY($4) THEN sealed_start END) FROM concerned),
    ARRAY(
        SELECT command FROM concerned, LATERAL (
            SELECT ({COMMANDS.columns()}) AS command
            FROM session_store.commands {_OF_OPEN_OR_NAMED_CALLS}
        ) AS found WHERE open_work ? 'has_commands'
    ),
    ARRAY(
        SELECT work_item FROM concerned, LATERAL (
            SELECT ({WORK_ITEM_COLUMNS}) AS work_item
            FROM session_store.work_items {_OF_OPEN_OR_NAMED_CALLS}
        ) AS found WHERE open_work ? 'has_work_items'
    ),
    {usage.select_limits(9)}
"""


def _take_new(columns: str) -> str:
    return ", ".join(f"{column} = excluded.{column}" for column in columns.split())


# Null, which the column refuses, when the session is not as it was read.
_IF_AS_READ = f"""
ON CONFLICT (id) DO UPDATE SET {_take_new("last_sequence history_through state")},
version = CASE WHEN stored.version = excluded.version - 1 THEN excluded.version END
"""
# Divides by zero when something that was assumed, and not read, does not hold.
_IF_AS_ASSUMED = """
WHERE ${0}::int8 IS NULL OR 1 = 1 / (
    (SELECT release_revision FROM session_store.directory WHERE only_row) = ${0}
    AND NOT EXISTS (SELECT FROM session_store.actors WHERE revision > ${1})
    AND NOT EXISTS (SELECT FROM session_store.tenants WHERE revision > ${1})
    AND NOT EXISTS (SELECT FROM session_store.limits WHERE subject = ANY(${2}))
)::int
"""
_ON_CONFLICT = {
    SESSIONS: "",
    RUNS: f"""
        ON CONFLICT (id) DO UPDATE SET
        {_take_new("status blocked_by deadline seconds_left ended_at worker_id lease_epoch")},
        {_take_new("crashes first_sequence answer_sequence last_sequence open_work wake_at")},
        -- Null when an admission that was sent again has been taken for a new run.
        version = CASE WHEN stored.created_at = excluded.created_at THEN excluded.version END,
        sealed_start = CASE WHEN excluded.status = 'accepted' THEN stored.sealed_start END
    """,
    EVENTS: "",
    CHILDREN: "",
    WEBHOOK_DELIVERIES: "",
    **usage.ON_CONFLICT,
    **uses.ON_CONFLICT,
    COMMANDS: f"""
        ON CONFLICT (run_id, tool_call_id) DO UPDATE SET
        {_take_new("worker_id start_id reported_lost sealed_call sealed_receipt")}
    """,
    WORK_ITEMS: f"""
        ON CONFLICT (id) DO UPDATE SET {_take_new("outcome decided_by decided_at sealed_receipt")}
    """,
}

# No join, whose plan might walk the table.
_ADVANCE = """
UPDATE session_store.runs SET (version, last_sequence) = (
    SELECT (${1}::int4[])[place], (${2}::int8[])[place]
    FROM array_position(${0}::uuid[], id) AS place
) WHERE id = ANY(${0}::uuid[])
"""

_ERASE_REASONING = """
UPDATE session_store.events SET sealed = NULL
FROM unnest(${}::uuid[], ${}::int8[]) AS ended (session_id, first_sequence)
WHERE events.session_id = ended.session_id AND sequence > first_sequence
    AND kind IN ('reasoning_kept', 'part_saved')
"""

_CLOSED = f"""
SELECT tenant, '{SESSION}', id, '', '', reason
FROM unnest(${{}}::text[], ${{}}::text[], ${{}}::text[]) AS closed (tenant, id, reason)
"""


@cache
def _write_statement(
    tables: tuple[Table, ...], advances: bool, erases_reasoning: bool, closes: bool
) -> str:
    """PostgreSQL pays to open each table that a statement names, so it names only those needed."""
    parts, parameter = [], 1
    for table in tables:
        parts.append(table.insert(parameter) + _ON_CONFLICT[table])
        parameter += table.width
    if advances:
        parts.append(_ADVANCE.format(*range(parameter, parameter + 3)))
        parameter += 3
    if erases_reasoning:
        parts.append(_ERASE_REASONING.format(parameter, parameter + 1))
        parameter += 2
    # The main query runs first. It locks the sessions in order, so batches cannot deadlock.
    sessions, *others = parts
    steps = [f"step_{number} AS ({part})" for number, part in enumerate(others)]
    if closes:
        steps.append(tombstone_steps(_CLOSED.format(*range(parameter, parameter + 3))))
        parameter += 3
    sessions += _IF_AS_ASSUMED.format(*range(parameter, parameter + 3)) + _IF_AS_READ
    return f"WITH {', '.join(steps)} {sessions}" if steps else sessions


def _assumptions(ledger: Ledger) -> list[Any]:
    if not ledger.is_assumed:
        return [None, None, None]
    subjects = usage.subjects((run.tenant, run.actor_id) for run in ledger.runs.values())
    return [ledger.release_revision, ledger.assumed_revision, subjects]


class Rows:
    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        audit: ChainWriter,
        max_queued_runs: int,
        announcements: Announcements,
    ) -> None:
        self._announcements = announcements
        self._audit = audit
        self._database = database.for_commits
        self._keyring = keyring
        self._codec = Codec(keyring)
        self._max_queued_runs = max_queued_runs

    async def read(
        self, changes: Sequence[Change], *, trust_lapses: bool, also: Collection[str] = ()
    ) -> Ledger:
        """`also` names sessions that the changes do not."""
        session_ids, *others = self._what_is_concerned(changes)
        row = await self._database.fetch_row(_READ, [*session_ids, *also], *others)
        assert row is not None
        *core, limits = row
        now, release_revision, actors, workers, queue_room, sessions, runs, commands, items = core
        ledger = Ledger(
            now=now,
            digest=self._keyring.digest,
            sessions={session[0]: Session(*session) for session in sessions},
            commands={command[1]: self._codec.command(command) for command in commands},
            queue_room=dict(queue_room),
            workers={worker_id: alive or not trust_lapses for worker_id, alive in workers},
            release_revision=release_revision,
            actor_revisions=dict(actors),
            limits=usage.limits_by_subject(limits),
        )
        # A run that is concerned for two reasons comes twice.
        for run in {run[0]: run for run in runs}.values():
            ledger.put_run(self._codec.run(run))
        for item in {item[0]: item for item in items}.values():
            ledger.put_work_item(self._codec.work_item(item))
        return ledger

    def _what_is_concerned(self, changes: Sequence[Change]) -> tuple[Any, ...]:
        keys, claimed, revisions, overflowing = [], [], [], set()
        calls: dict[str, dict[str, None]] = {}
        for change in changes:
            if change.HasField("directory_revision"):
                revisions.append(change.directory_revision)
            match kind := change.WhichOneof("kind"):
                case "admit":
                    keys.append(idempotency_digest(self._keyring.digest, change))
                    if not change.admit.worker_id:
                        overflowing.add(change.admit.runtime or AGENT)
                case "claim":
                    claimed.append(change.run_id)
                case "start_command" | "finish_command" | "lose_command" | "decide":
                    calls.setdefault(change.run_id, {})[getattr(change, kind).tool_call_id] = None
        return (
            [change.session_id for change in changes],
            [run_id for each in changes if (run_id := each.admit.steered_run_id or each.run_id)],
            keys,
            claimed,
            min(revisions, default=None),
            bool(claimed or calls),
            msgspec.json.encode(calls).decode(),
            self._max_queued_runs,
            usage.newcomers(changes),
            [*overflowing],
        )

    async def write(self, ledger: Ledger) -> None:
        codec, additions = self._codec, ledger.additions.values()
        rows: dict[Table, list[Row]] = {
            SESSIONS: [
                codec.session_row(ledger.sessions[s]) for s in sorted(ledger.changed_sessions)
            ],
            RUNS: [codec.run_row(ledger.runs[each]) for each in ledger.changed_runs],
            EVENTS: [
                event_row(self._keyring, a.run.session_id, event)
                for a in additions
                for event in a.events
            ],
            COMMANDS: [
                codec.command_row(ledger.commands[each]) for each in ledger.changed_commands
            ],
            WORK_ITEMS: [
                codec.work_item_row(ledger.work_items[i]) for i in ledger.changed_work_items
            ],
            CHILDREN: [
                (parent.session_id, event.sequence, parent.id, event.child_started.child_run_id)
                for a in additions
                if budgets.applies(parent := a.run)
                for event in a.events
                if event.HasField("child_started")
            ],
            **usage.usage_rows(ledger),
            **uses.use_rows(ledger),
            WEBHOOK_DELIVERIES: await self._announcements.rows(ledger),
        }
        only_advanced = map(ledger.runs.__getitem__, ledger.advanced_runs - ledger.changed_runs)
        advanced: list[Row] = [(run.id, run.version, run.last_sequence) for run in only_advanced]
        ended_with_reasoning: list[Row] = [
            (addition.run.session_id, addition.run.first_sequence)
            for addition in additions
            if addition.run.ended_at and addition.run.open_work.has_reasoning
        ]
        closed: list[Row] = [(each.tenant, each.id, each.state) for each in ledger.closed_sessions]
        tables = tuple(table for table in rows if rows[table])
        others = advanced, ended_with_reasoning, closed
        arrays = [each for part in (*rows.values(), *others) for each in zip(*part, strict=True)]
        statement = _write_statement(tables, *map(bool, others))
        try:
            await self._audit.append(ledger.audit, statement, [*arrays, *_assumptions(ledger)])
        except (
            asyncpg.DivisionByZeroError,
            asyncpg.NotNullViolationError,
            asyncpg.UniqueViolationError,
            asyncpg.TransactionRollbackError,
        ):
            raise Overtaken from None
