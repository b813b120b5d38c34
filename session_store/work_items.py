"""Reads of work items."""

from backstay.internal.store.v1 import store_pb2 as messages
from backstay.shared.ids import not_found
from backstay.shared.limits import MIB
from backstay.shared.storage.database import Database
from session_store.ledger.closing import blank
from session_store.ledger.records import WorkItem
from session_store.sessions.lineage import is_gone
from session_store.tables import WORK_ITEM_COLUMNS, Codec, Row

_IS_GONE = is_gone("session_id")
_READ = f"SELECT ({WORK_ITEM_COLUMNS}), {_IS_GONE} FROM session_store.work_items WHERE id = $1"

# This only narrows the search: the guard judges each item again.
_FIND = f"""
WITH candidates AS (
    SELECT *, sum(octet_length(sealed_call)) OVER page - octet_length(sealed_call) AS before,
        row_number() OVER page AS place
    FROM (
        SELECT * FROM session_store.work_items
        WHERE tenant = $1 AND id < $6 AND outcome IS NULL AND coalesce(expires_at > now(), true)
            AND (
                ($4 OR roles ?| $3) AND (allow_self OR actor_id <> $2)
                OR $5 AND kind = 'unknown_outcome'
                OR kind = 'question' AND roles = '[]' AND actor_id = $2
            )
        ORDER BY id DESC LIMIT $7 + 1
    ) AS matching
    WINDOW page AS (ORDER BY id DESC)
)
SELECT ({WORK_ITEM_COLUMNS}), {_IS_GONE}, (SELECT count(*) FROM candidates) FROM candidates
WHERE before < {MIB} AND place <= $7 ORDER BY place
"""


async def read_work_item(
    database: Database, codec: Codec, work_item_id: str
) -> messages.ReadWorkItemResponse:
    row = await database.fetch_row(_READ, work_item_id)
    if row is None:
        raise not_found("work item")
    item = _work_item(codec, *row)
    return messages.ReadWorkItemResponse(work_item=item.describe(), session_id=item.session_id)


async def find_work_items(
    database: Database, codec: Codec, wanted: messages.FindWorkItemsRequest
) -> messages.FindWorkItemsResponse:
    rows = await database.fetch(
        _FIND,
        wanted.tenant,
        wanted.actor_id,
        [*wanted.roles],
        wanted.holds_every_role,
        wanted.settles,
        wanted.before_id,
        wanted.limit,
    )
    return messages.FindWorkItemsResponse(
        work_items=[_work_item(codec, item, deleted).describe() for item, deleted, _ in rows],
        last=not rows or rows[0][2] == len(rows),
    )


def _work_item(codec: Codec, row: Row, deleted: bool) -> WorkItem:
    item = codec.work_item(row)
    if deleted:  # The eraser may not have got to it yet.
        blank(item)
    return item
