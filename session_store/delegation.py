"""DelegationStoreService."""

from backstay.agent.v1.delegation_pb2 import GetRunUsageResponse, ListRunChildrenResponse
from backstay.internal.store.v1 import delegation_pb2 as messages
from backstay.shared.paging import checked_limit, checked_sequence_cursor
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.forgetting.uses import read_live
from session_store.ledger.records import Status
from session_store.log import Log
from session_store.runs import read_result, read_run
from session_store.tables import RUN_COLUMNS, Codec
from session_store.usage.reports import total_of_attempts

_CHILDREN = f"""
SELECT child.sequence, run.* FROM session_store.children AS child, LATERAL (
    SELECT {RUN_COLUMNS}, NULL FROM session_store.runs WHERE id = child_id OFFSET 0
) AS run
WHERE child.session_id = $1 AND sequence > $2 AND sequence <= $3 AND run_id = $4
ORDER BY sequence LIMIT $5
"""
_TREE = """
WITH RECURSIVE tree (id) AS (
    SELECT child_id FROM session_store.children
    WHERE session_id = $1 AND sequence BETWEEN $2 AND $3 AND run_id = $4
    UNION ALL
    SELECT child_id FROM tree, LATERAL (
        SELECT child_id FROM session_store.children WHERE session_id = tree.id OFFSET 0
    ) AS below
)
SELECT id::text FROM tree
"""


class DelegationStoreServicer:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._codec = Codec(keyring)
        self._log = Log(database, keyring)

    async def read_child(self, request: messages.ReadChildRequest) -> messages.ReadChildResponse:
        run = await read_run(self._database, self._codec, request.run_id)
        child = messages.ReadChildResponse(ran_commands=run.open_work.has_commands)
        if run.ended_at:
            child.result.CopyFrom(await read_result(self._log, run))
        if run.status == Status.COMPLETED:
            live = await read_live(self._database, run.session_id)
            child.uses.extend(each.use for each in live.sources)
        return child

    async def find_children(
        self, request: messages.FindChildrenRequest
    ) -> messages.FindChildrenResponse:
        asked, limit = request.asked, checked_limit(request.asked, default=100)
        run = await read_run(self._database, self._codec, asked.run_id)
        after = max(checked_sequence_cursor(asked), run.first_sequence)
        rows = await self._database.fetch(
            _CHILDREN, run.session_id, after, run.last_sequence, run.id, limit + 1
        )
        page = ListRunChildrenResponse(
            runs=[self._codec.run(row[1:]).describe() for row in rows[:limit]],
            next_cursor=str(rows[limit - 1][0]) if len(rows) > limit else None,
        )
        return messages.FindChildrenResponse(page=page)

    async def sum_run_usage(
        self, request: messages.SumRunUsageRequest
    ) -> messages.SumRunUsageResponse:
        run = await read_run(self._database, self._codec, request.run_id)
        below = await self._database.fetch(
            _TREE, run.session_id, run.first_sequence, run.last_sequence, run.id
        )
        ids = [run.id, *(row[0] for row in below)]
        total = await total_of_attempts(self._database, run.tenant, ids)
        return messages.SumRunUsageResponse(usage=GetRunUsageResponse(total=total, runs=len(ids)))
