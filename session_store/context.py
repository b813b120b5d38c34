"""ContextStoreService."""

from backstay.internal.store.v1 import context_pb2 as messages
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.log import NOT_OF_CONVERSATIONS, Log
from session_store.runs import read_run
from session_store.sessions.lineage import lineage
from session_store.tables import Codec

# Rows come newest first, from the session and then each ancestor, and stop at the first that fits.
_TAIL = f"""
WITH RECURSIVE {lineage("$1")}
SELECT sequence - 1 FROM (
    SELECT sequence, kind, sum(size) OVER (ROWS UNBOUNDED PRECEDING) AS total
    FROM lineage, LATERAL (
        SELECT sequence, kind, octet_length(sealed) AS size FROM session_store.events
        WHERE session_id = lineage.id
            AND sequence > greatest(lineage.after, $2) AND sequence <= least(lineage.through, $3)
            AND kind IN ('run_started', 'run_prepared', 'model_responded', 'tool_completed')
        ORDER BY sequence DESC OFFSET 0
    ) AS said
) AS measured
WHERE kind = 'run_started' AND total >= $4 LIMIT 1
"""


class ContextStoreServicer:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring
        self._codec = Codec(keyring)
        self._log = Log(database, keyring)

    async def find_tail(self, request: messages.FindTailRequest) -> messages.FindTailResponse:
        rows = await self._database.fetch(
            _TAIL, request.session_id, request.after, request.through, request.size_bytes
        )
        return messages.FindTailResponse(after=rows[0][0] if rows else request.after)

    async def read_range(self, request: messages.ReadRangeRequest) -> messages.ReadRangeResponse:
        session_id, after, through = request.session_id, request.after, request.through
        if request.run_id:
            run = await read_run(self._database, self._codec, request.run_id)
            session_id, through = run.session_id, run.last_sequence
            after = max(after, run.first_sequence - 1)
        events, more = await self._log.read(
            session_id,
            after=after,
            through=through,
            run_id=request.run_id or None,
            without=NOT_OF_CONVERSATIONS,
        )
        return messages.ReadRangeResponse(events=events, last=not more)

    async def key_digests(self, request: messages.KeyDigestsRequest) -> messages.KeyDigestsResponse:
        return messages.KeyDigestsResponse(digests=map(self._keyring.digest, request.digests))
