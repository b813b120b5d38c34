"""Erases a source's text from the events that hold it. Their envelopes and their uses stay."""

from collections.abc import AsyncIterator, Collection, Iterable
from typing import Any

from backstay.agent.v1.runs_pb2 import Citation
from backstay.agent.v1.sources_pb2 import Invalidation
from backstay.internal.store.v1.log_pb2 import Event
from backstay.shared.sources import ERASED_INPUT, ERASED_RESULT, refs_of, uses_in
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.forgetting.tombstones import is_invalid
from session_store.forgetting.uses import IS_REPEATED
from session_store.log import ALL_KINDS, Log, event_row
from session_store.sessions.lineage import END

_BATCH = 500
_ALL_BUT_NODES = ALL_KINDS - {"node_ended", "node_advanced", "tool_completed"}
_ERASED_OUTPUT = b'"(Erased, since a source has been withdrawn.)"'
_ERASED_TEXT = b'{"text":%b}' % _ERASED_OUTPUT
_GONE = f"(erased OR expires_at <= now() OR {is_invalid('uses', 'uses.tenant', 'uses.actor_id')})"
_LATER = "now() + interval '10 seconds'"

_FIND = f"""
SELECT run_id::text, session_id::text, sequence FROM session_store.uses
WHERE (tenant, kind, source_id) = ($1, $2, $3) AND run_id >= $4 AND NOT erased AND {_GONE}
ORDER BY uses.run_id LIMIT {_BATCH}
"""
# What is gone comes up again, until it has been erased.
_REVIEW = f"""
UPDATE session_store.uses
SET review_at = CASE WHEN {_GONE} THEN {_LATER} ELSE expires_at END, repeated = {IS_REPEATED}
WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM session_store.uses WHERE review_at <= now()
    ORDER BY review_at LIMIT {_BATCH} FOR UPDATE SKIP LOCKED
))
RETURNING session_id::text, sequence, review_at IS DISTINCT FROM expires_at
"""
_READ = f"""
SELECT
    ARRAY(
        SELECT place FROM session_store.uses WHERE (session_id, sequence) = ($1, $2) AND {_GONE}
    ),
    coalesce((SELECT ended_at IS NULL FROM session_store.runs WHERE id = event.run_id), false),
    event.run_id::text, event.kind, event.sealed, ending.sequence, ending.kind, ending.sealed
FROM (SELECT) AS always
LEFT JOIN session_store.events AS event ON (session_id, sequence) = ($1, $2)
LEFT JOIN LATERAL (
    SELECT * FROM session_store.events
    WHERE session_id = $1 AND sequence > $2 AND run_id = event.run_id
        AND kind IN ('run_completed', 'run_failed', 'run_cancelled')
    ORDER BY sequence LIMIT 1
) AS ending ON true
"""
# An event that has changed since it was read is left for the next try. A run that has not ended
# may yet cite the source, so its uses are looked at again.
_WRITE = f"""
WITH rewritten AS (
    UPDATE session_store.events SET sealed = new
    FROM unnest($4::int8[], $5::bytea[], $6::bytea[]) AS change (at, old, new)
    WHERE session_id = $1 AND sequence = at AND sequence = ANY($4)
        AND sealed = coalesce(old, sealed)
    RETURNING run_id
), receipt AS (
    UPDATE session_store.commands SET sealed_receipt = $8
    WHERE run_id = (SELECT run_id FROM rewritten LIMIT 1) AND tool_call_id = $7
        AND sealed_receipt IS NOT NULL
)
UPDATE session_store.uses SET erased = true, review_at = CASE WHEN $9 THEN {_LATER} END
WHERE (session_id, sequence) = ($1, $2) AND place = ANY($3)
    AND (SELECT count(*) FROM rewritten) = cardinality($4)
"""


class Copies:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring
        self._log = Log(database, keyring)

    async def erase(self, invalidation: Invalidation) -> None:
        source = invalidation.tenant, invalidation.kind, invalidation.source_id
        first_run_id = "00000000-0000-0000-0000-000000000000"
        while rows := await self._database.fetch(_FIND, *source, first_run_id):
            first_run_id = rows[0][0]
            await self._erase_from(tuple(row[1:]) for row in rows)

    async def review(self) -> None:
        """For what has expired, and what was committed too late for its delivery to see it."""
        while rows := await self._database.fetch(_REVIEW):
            await self._erase_from(tuple(row[:2]) for row in rows if row[2])

    async def _erase_from(self, events: Iterable[tuple[Any, ...]]) -> None:
        for session_id, sequence in dict.fromkeys(events):
            await self._rewrite(session_id, sequence)

    async def _rewrite(self, session_id: str, sequence: int) -> None:
        (row,) = await self._database.fetch(_READ, session_id, sequence)
        places, is_open, run_id, kind, sealed, ended_at, ending_kind, sealed_ending = row
        if not places:
            return
        event, changes = Event(), []
        if sealed:
            event = self._opened(session_id, sequence, kind, sealed)
            cited = erase_uses(event, places)
            changes.append(self._change(session_id, event, sealed))
            if cited and ending_kind == "run_completed" and sealed_ending:
                ending = self._opened(session_id, ended_at, ending_kind, sealed_ending)
                _blank(each for each in ending.run_completed.citations if each.id in cited)
                changes.append(self._change(session_id, ending, sealed_ending))
            if kind in ("tool_completed", "run_started") and not is_open:
                nodes = self._later_nodes(session_id, run_id, sequence, ended_at or END)
                changes += [self._change(session_id, node, None) async for node in nodes]
        call = event.tool_completed
        receipt = self._keyring.seal(call.result.SerializeToString(), call.tool_call_id, "receipt")
        await self._database.fetch(
            _WRITE,
            *(session_id, sequence, places),
            *([each[column] for each in changes] for column in range(3)),
            *(call.tool_call_id, receipt, is_open),
        )

    async def _later_nodes(
        self, session_id: str, run_id: str, after: int, through: int
    ) -> AsyncIterator[Event]:
        """Emptied, since any may have copied a result. An open workflow still needs them."""
        more, calls = True, []
        while more:
            events, more = await self._log.read(
                session_id, after=after, through=through, run_id=run_id, without=_ALL_BUT_NODES
            )
            for event in events:
                after = event.sequence
                if (kind := event.WhichOneof("kind")) is None:
                    continue
                if kind == "tool_completed":  # It holds the output of a tool node.
                    calls.append(event)
                    continue
                node = getattr(event, kind)
                if node.output_json == _ERASED_OUTPUT:  # Then so are all after it.
                    return
                node.output_json = _ERASED_OUTPUT
                while calls:  # Only once a node has shown that this is a workflow.
                    erase_uses(calls[-1], ())
                    yield calls.pop()
                yield event

    def _opened(self, session_id: str, sequence: int, kind: str, sealed: bytes) -> Event:
        event = Event(sequence=sequence)
        payload = self._keyring.open(sealed, session_id, f"{sequence} {kind}")
        getattr(event, kind).MergeFromString(payload)
        return event

    def _change(self, session_id: str, event: Event, old: bytes | None) -> tuple[Any, ...]:
        return event.sequence, old, event_row(self._keyring, session_id, event)[-1]


def erase_uses(event: Event, places: Collection[int]) -> set[str]:
    """Takes out the text of the uses at these places in the table. Gives their citations' ids."""
    uses = uses_in(event)
    by_place = [use for use in uses for _ in refs_of(use)]
    citations: list[Citation] = []
    match event.WhichOneof("kind"):
        case "context_gathered":
            gone = [by_place[place] for place in places]
            passages = [each for each in event.context_gathered.passages if each.use in gone]
            uses = [each.use for each in passages]
            for passage in passages:
                passage.ClearField("text")
            citations += (each.citation for each in passages if each.HasField("citation"))
        # Nobody knows which part of these came from which of their sources.
        case "tool_completed":
            result = event.tool_completed.result
            result.text, result.is_json, result.listing_characters = ERASED_RESULT, False, 0
            result.ClearField("carried")
            citations += result.sources
        case "history_summarized":
            event.history_summarized.ClearField("text")
        case "run_started":
            event.run_started.message = ERASED_INPUT
            event.run_started.ClearField("input_json")
        case "run_completed":
            event.run_completed.output_json = _ERASED_TEXT
        case "run_prepared":
            event.run_prepared.ClearField("instructions")
            event.run_prepared.ClearField("prompt")
            citations += event.run_prepared.sources
    for use in uses:
        use.ClearField("digest")  # A guess at the text could be checked against it.
    _blank(citations)
    return {citation.id for citation in citations}


def _blank(citations: Iterable[Citation]) -> None:
    for citation in citations:
        citation.CopyFrom(Citation(id=citation.id, cited=citation.cited))
