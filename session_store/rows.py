"""Reads a batch's rows in one statement, and writes what it changed in another.

No transaction stays open between the two, so a store that freezes holds no lock. The write instead
compares each session's version, and fails whole if another replica got there first.
"""

from collections.abc import Sequence
from typing import Any

import asyncpg
import msgspec

from backstay.internal.store.v1.changes_pb2 import Change
from backstay.internal.store.v1.log_pb2 import RunStarted, ToolResult
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.ledger.state import Command, Ledger, OpenWork, Run, Session, idempotency_digest
from session_store.log import event_row


class Overtaken(Exception):
    """Another replica wrote one of the sessions. Nothing was written: read again."""


# In the order of `Run`'s fields.
RUN_COLUMNS = """
    id::text, session_id::text, tenant, actor_id, operation_key, release_digest,
    idempotency_digest, request_digest, timeout_seconds, created_at, status, blocked_by::text,
    deadline, ended_at, worker_id::text, lease_epoch, version, crashes,
    first_sequence, answer_sequence, last_sequence, open_work::text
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
    ARRAY(SELECT (id, revision) FROM session_store.actors WHERE revision > $5),
    ARRAY(SELECT (id::text, expires_at > now()) FROM session_store.workers WHERE $6),
    ARRAY(
        SELECT (id::text, tenant, actor_id, version, last_sequence, history_through)
        FROM session_store.sessions WHERE id = ANY($1)
    ),
    ARRAY(SELECT ({RUN_COLUMNS}, CASE WHEN id = ANY($4) THEN sealed_start END) FROM concerned),
    ARRAY(
        SELECT (run_id::text, tool_call_id, c.worker_id::text, start_id::text, sealed_receipt)
        FROM concerned, LATERAL (
            SELECT * FROM session_store.commands
            WHERE run_id = concerned.id
                AND (open_work -> 'calls' ? tool_call_id OR tool_call_id = ANY($7))
            OFFSET 0
        ) AS c
        WHERE open_work ? 'has_commands'
    )
"""

# The sessions go first and in order, so that two batches cannot wait for each other.
_WRITE = """
WITH runs AS (
    INSERT INTO session_store.runs AS stored (
        id, session_id, tenant, actor_id, operation_key, release_digest,
        idempotency_digest, request_digest, timeout_seconds, created_at, status, blocked_by,
        deadline, ended_at, worker_id, lease_epoch, version, crashes,
        first_sequence, answer_sequence, last_sequence, open_work, sealed_start
    )
    SELECT * FROM unnest(
        $7::uuid[], $8::uuid[], $9::text[], $10::text[], $11::text[], $12::text[],
        $13::bytea[], $14::bytea[], $15::float8[], $16::timestamptz[], $17::text[], $18::uuid[],
        $19::timestamptz[], $20::timestamptz[], $21::uuid[], $22::int[], $23::int[], $24::int[],
        $25::bigint[], $26::bigint[], $27::bigint[], $28::jsonb[], $29::bytea[]
    )
    ON CONFLICT (id) DO UPDATE SET
        status = excluded.status, blocked_by = excluded.blocked_by, deadline = excluded.deadline,
        ended_at = excluded.ended_at, worker_id = excluded.worker_id,
        lease_epoch = excluded.lease_epoch, version = excluded.version, crashes = excluded.crashes,
        first_sequence = excluded.first_sequence, answer_sequence = excluded.answer_sequence,
        last_sequence = excluded.last_sequence, open_work = excluded.open_work,
        sealed_start = CASE WHEN excluded.status = 'accepted' THEN stored.sealed_start END
), events AS (
    INSERT INTO session_store.events (session_id, sequence, run_id, kind, sealed)
    SELECT * FROM unnest($30::uuid[], $31::bigint[], $32::uuid[], $33::text[], $34::bytea[])
), commands AS (
    INSERT INTO session_store.commands (run_id, tool_call_id, worker_id, start_id, sealed_receipt)
    SELECT * FROM unnest($35::uuid[], $36::text[], $37::uuid[], $38::uuid[], $39::bytea[])
    ON CONFLICT (run_id, tool_call_id) DO UPDATE SET
        worker_id = excluded.worker_id, start_id = excluded.start_id,
        sealed_receipt = excluded.sealed_receipt
), erased_reasoning AS (
    UPDATE session_store.events SET sealed = NULL
    FROM unnest($40::uuid[], $41::bigint[]) AS ended (session_id, first_sequence)
    WHERE events.session_id = ended.session_id AND sequence > first_sequence
        AND kind = 'reasoning_kept'
)
INSERT INTO session_store.sessions AS stored (
    id, tenant, actor_id, version, last_sequence, history_through
)
SELECT * FROM unnest($1::uuid[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[])
ON CONFLICT (id) DO UPDATE SET
    -- Null, which the column refuses, when the session is not as it was read.
    version = CASE WHEN stored.version = excluded.version - 1 THEN excluded.version END,
    last_sequence = excluded.last_sequence, history_through = excluded.history_through
"""

_decode_open_work = msgspec.json.Decoder(OpenWork).decode


def run_from_row(row: Sequence[Any]) -> Run:
    return Run(*row[:21], _decode_open_work(row[21]))  # type: ignore[call-arg]


class Rows:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring

    async def read(self, changes: Sequence[Change], *, trust_lapses: bool) -> Ledger:
        digest = self._keyring.digest
        by_kind: dict[str | None, list[Change]] = {}
        for change in changes:
            by_kind.setdefault(change.WhichOneof("kind"), []).append(change)
        claims, starts = by_kind.get("claim", []), by_kind.get("start_command", [])
        revisions = [c.directory_revision for c in changes if c.HasField("directory_revision")]

        row = await self._database.fetch_row(
            _READ,
            [change.session_id for change in changes],
            [change.run_id for change in changes if change.run_id],
            [idempotency_digest(digest, change) for change in by_kind.get("admit", ())],
            [change.run_id for change in claims],
            min(revisions, default=None),
            bool(claims or starts),
            [change.start_command.tool_call_id for change in starts]
            + [change.finish_command.tool_call_id for change in by_kind.get("finish_command", ())],
        )
        assert row is not None
        now, release_revision, actors, workers, sessions, runs, commands = row

        ledger = Ledger(
            now=now,
            digest=digest,
            sessions={session[0]: Session(*session) for session in sessions},
            workers={worker_id: alive or not trust_lapses for worker_id, alive in workers},
            release_revision=release_revision,
            actor_revisions=dict(actors),
        )
        for fields in runs:
            if fields[0] not in ledger.runs:
                run = run_from_row(fields)
                if sealed := fields[-1]:
                    run.start = RunStarted.FromString(self._keyring.open(sealed, run.id, "start"))
                ledger.put_run(run)
        for *fields, sealed in commands:
            command = ledger.commands[fields[1]] = Command(*fields)
            if sealed:
                receipt = self._keyring.open(sealed, command.run_id, command.tool_call_id)
                command.receipt = ToolResult.FromString(receipt)
        return ledger

    async def write(self, ledger: Ledger) -> None:
        sessions = [ledger.sessions[each] for each in sorted(ledger.changed_sessions)]
        runs = [ledger.runs[each] for each in ledger.changed_runs]
        events = [
            event_row(self._keyring, addition.run, event)
            for addition in ledger.additions.values()
            for event in addition.events
        ]
        ended_with_reasoning = [
            (run.session_id, run.first_sequence)
            for run in (addition.run for addition in ledger.additions.values())
            if run.ended_at and run.open_work.has_reasoning
        ]
        commands = [ledger.commands[each] for each in ledger.changed_commands]
        try:
            await self._database.fetch_row(
                _WRITE,
                *_columns(6, [_session_row(session) for session in sessions]),
                *_columns(23, [self._run_row(run) for run in runs]),
                *_columns(5, events),
                *_columns(5, [self._command_row(command) for command in commands]),
                *_columns(2, ended_with_reasoning),
            )
        except (
            asyncpg.NotNullViolationError,
            asyncpg.UniqueViolationError,
            asyncpg.TransactionRollbackError,
        ):
            raise Overtaken from None

    def _run_row(self, run: Run) -> tuple[Any, ...]:
        *fields, open_work, start = msgspec.structs.astuple(run)
        if start is not None:
            start = self._keyring.seal(start.SerializeToString(), run.id, "start")
        return *fields, msgspec.json.encode(open_work).decode(), start

    def _command_row(self, command: Command) -> tuple[Any, ...]:
        *fields, receipt = msgspec.structs.astuple(command)
        if receipt is not None:
            plain = receipt.SerializeToString()
            receipt = self._keyring.seal(plain, command.run_id, command.tool_call_id)
        return *fields, receipt


def _session_row(session: Session) -> tuple[Any, ...]:
    return msgspec.structs.astuple(msgspec.structs.replace(session, version=session.version + 1))


def _columns(width: int, rows: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
    return list(zip(*rows, strict=True)) or [()] * width
