"""Reads of one run: its state, and its result."""

import msgspec

from backstay.agent.v1.runs_pb2 import GetRunResultResponse
from backstay.errors import BackstayError, Code
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.ids import not_found
from backstay.shared.storage.database import Database
from backstay.statuses import to_message
from session_store.ledger.records import Run
from session_store.log import Log
from session_store.sessions.lineage import is_gone
from session_store.tables import RUN_COLUMNS, Codec

_READ_RUN = f"""
SELECT {RUN_COLUMNS}, NULL, {is_gone("runs.session_id")} FROM session_store.runs WHERE id = $1
"""


async def find_run(database: Database, codec: Codec, run_id: str) -> tuple[Run, bool]:
    """With whether its session has been deleted."""
    row = await database.fetch_row(_READ_RUN, run_id)
    if row is None:
        raise not_found("run")
    *columns, deleted = row
    return codec.run(columns), deleted


async def read_run(database: Database, codec: Codec, run_id: str) -> Run:
    run, deleted = await find_run(database, codec, run_id)
    if deleted:
        raise not_found("run")
    return run


async def read_result(log: Log, run: Run) -> GetRunResultResponse:
    async def event_at(sequence: int) -> Event:
        events, _ = await log.read(
            run.session_id, after=sequence - 1, through=sequence, run_id=run.id
        )
        if not events:  # Its session has just been deleted.
            raise not_found("run")
        return events[0]

    result = GetRunResultResponse(run_id=run.id, status=run.describe().status)
    terminal = await event_at(run.last_sequence)
    result.citations.extend(terminal.run_completed.citations)
    if terminal.HasField("run_failed"):
        result.error.CopyFrom(terminal.run_failed.error)
    elif terminal.HasField("run_cancelled"):
        cancelled = BackstayError(Code.RUN_CANCELLED, "The run was cancelled.")
        result.error.CopyFrom(to_message(cancelled, run.id))
    elif terminal.run_completed.HasField("output_json"):
        result.output_json = terminal.run_completed.output_json
    else:
        answer = await event_at(run.answer_sequence)
        result.output_json = msgspec.json.encode({"text": answer.model_responded.text})
    return result
