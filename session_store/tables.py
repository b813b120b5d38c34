"""The ledger's records as rows. Columns are in the order of each record's fields."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from google.protobuf.message import Message

from backstay.internal.store.v1.log_pb2 import CommandCall, RunStarted, ToolResult
from backstay.shared.storage.keyring import Keyring
from session_store.ledger.records import Command, OpenWork, Run, Session, WorkItem

M = TypeVar("M", bound=Message)
Row = Sequence[Any]


class Table:
    """The parts of a statement that would only repeat the list of columns."""

    def __init__(self, name: str, columns: str) -> None:
        self.name = f"session_store.{name}"
        self._types = dict(column.split() for column in columns.split(","))
        self.width = len(self._types)

    def columns(self, *, without: Sequence[str] = ()) -> str:
        return ", ".join(
            f"{name}::text" if kind in ("uuid", "jsonb") else name
            for name, kind in self._types.items()
            if name not in without
        )

    def insert(self, first_parameter: int) -> str:
        """Many rows at once, from one array parameter for each column."""
        return (
            f"INSERT INTO {self.name} AS stored ({', '.join(self._types)}) "
            f"SELECT * FROM {self.unnest(first_parameter)}"
        )

    def unnest(self, first_parameter: int) -> str:
        arrays = (f"${n}::{kind}[]" for n, kind in enumerate(self._types.values(), first_parameter))
        return f"unnest({', '.join(arrays)})"


SESSIONS = Table(
    "sessions",
    """
    id uuid, tenant text, actor_id text, version int8, last_sequence int8, history_through int8,
    release_digest text, state text
    """,
)
RUNS = Table(
    "runs",
    """
    id uuid, session_id uuid, tenant text, actor_id text, operation_key text, release_digest text,
    idempotency_digest bytea, request_digest bytea, timeout_seconds float8, created_at timestamptz,
    traceparent text, status text, blocked_by uuid, deadline timestamptz, seconds_left float8,
    ended_at timestamptz, worker_id uuid, lease_epoch int4, version int4, crashes int4,
    first_sequence int8, answer_sequence int8, last_sequence int8, wake_at timestamptz,
    runtime text, open_work jsonb, sealed_start bytea
    """,
)
EVENTS = Table("events", "session_id uuid, sequence int8, run_id uuid, kind text, sealed bytea")
CHILDREN = Table("children", "session_id uuid, sequence int8, run_id uuid, child_id uuid")
COMMANDS = Table(
    "commands",
    """
    run_id uuid, tool_call_id text, worker_id uuid, start_id uuid, reported_lost bool,
    sealed_call bytea, sealed_receipt bytea
    """,
)
WORK_ITEMS = Table(
    "work_items",
    """
    id uuid, run_id uuid, session_id uuid, tenant text, actor_id text, operation_key text,
    tool_call_id text, kind text, created_at timestamptz, expires_at timestamptz, outcome text,
    decided_by text, decided_at timestamptz, sealed_call bytea, sealed_receipt bytea,
    roles jsonb, allow_self bool
    """,
)

RUN_COLUMNS = RUNS.columns(without=["sealed_start"])
WORK_ITEM_COLUMNS = WORK_ITEMS.columns(without=["roles", "allow_self"])

_decode_open_work = msgspec.json.Decoder(OpenWork).decode


class Codec:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    def session_row(self, session: Session) -> Row:
        following = msgspec.structs.replace(session, version=session.version + 1)
        return msgspec.structs.astuple(following)

    def run(self, row: Row) -> Run:
        *fields, open_work, start = row
        fields += _decode_open_work(open_work), self._open(RunStarted, start, row[0], "start")
        return Run(*fields)

    def run_row(self, run: Run) -> Row:
        *fields, open_work, start = msgspec.structs.astuple(run)
        return *fields, msgspec.json.encode(open_work).decode(), self._seal(start, run.id, "start")

    def command(self, row: Row) -> Command:
        return Command(*self._open_call(row, owner=row[1]))

    def command_row(self, command: Command) -> Row:
        return self._seal_call(command, owner=command.tool_call_id)

    def work_item(self, row: Row) -> WorkItem:
        return WorkItem(*self._open_call(row, owner=row[0]))

    def work_item_row(self, item: WorkItem) -> Row:
        roles = msgspec.json.encode(list(item.call.approval.roles)).decode()
        return *self._seal_call(item, owner=item.id), roles, item.call.approval.allow_self

    def _open_call(self, row: Row, owner: str) -> Row:
        *fields, call, receipt = row
        call = self._open(CommandCall, call, owner, "call")
        return *fields, call, self._open(ToolResult, receipt, owner, "receipt")

    def _seal_call(self, record: Command | WorkItem, owner: str) -> Row:
        *fields, call, receipt = msgspec.structs.astuple(record)
        return *fields, self._seal(call, owner, "call"), self._seal(receipt, owner, "receipt")

    def _open(self, kind: type[M], sealed: bytes | None, owner: str, place: str) -> M | None:
        return None if sealed is None else kind.FromString(self._keyring.open(sealed, owner, place))

    def _seal(self, message: Message | None, owner: str, place: str) -> bytes | None:
        if message is None:
            return None
        return self._keyring.seal(message.SerializeToString(), owner, place)
