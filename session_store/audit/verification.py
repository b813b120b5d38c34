"""Checks the chains, a page at a time.

A link shows that a record is as it was written, and follows the one before it. Only something
outside a chain can show that its end is still there: a checkpoint in another, or an earlier head.
"""

from collections.abc import Iterator

import msgspec

from backstay.admin.v1.audit_pb2 import AuditFault, VerifyAuditRequest, VerifyAuditResponse
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from session_store.audit.heads import CHECKPOINT, EACH_CHAIN, format_heads, parse_heads
from session_store.audit.records import AUDIT, Head, Record, link_of

# A few milliseconds of the event loop.
PAGE_RECORDS = 1000

_READ_PAGE = f"""{EACH_CHAIN}
SELECT page.* FROM chains, LATERAL (
    SELECT {AUDIT.columns()} FROM session_store.audit
    WHERE chain = chains.chain
        AND position > coalesce(($2::int8[])[array_position($1::int2[], chains.chain)], {-(2**63)})
    ORDER BY position LIMIT {PAGE_RECORDS + 1}
) AS page
LIMIT {PAGE_RECORDS + 1}
"""
_FIND_ABSENT = """
SELECT chain, position
FROM unnest($1::int2[], $2::int8[], $3::bytea[]) AS seen (chain, position, link)
WHERE NOT EXISTS (
    SELECT FROM session_store.audit
    WHERE chain = seen.chain AND position = seen.position AND link = seen.link OFFSET 0
)
"""


async def verify(
    database: Database, keyring: Keyring, request: VerifyAuditRequest
) -> VerifyAuditResponse:
    heads = parse_heads(request.cursor)
    seen = {*heads.items(), *parse_heads(request.head).items()}
    rows = await database.fetch(_READ_PAGE, [*heads], [head.position for head in heads.values()])
    # The one more is there so that a second record at a position cannot hide between two pages.
    if (more := len(rows) > PAGE_RECORDS) and rows[-1][:2] != rows[-2][:2]:
        rows.pop()

    faults = []
    for record in map(Record._make, rows):
        found = list(_faults_of(keyring, record, heads.get(record.chain, Head())))
        if record.action == CHECKPOINT and not found:
            seen.update(parse_heads(msgspec.json.decode(record.facts)["head"]).items())
        faults += found
        heads[record.chain] = Head(record.position, record.link)

    if seen:
        columns = zip(*((chain, *head) for chain, head in sorted(seen)), strict=True)
        problem = "An earlier head or checkpoint saw this record, and it is gone or replaced."
        absent = await database.fetch(_FIND_ABSENT, *columns)
        faults += (_fault(chain, position, problem) for chain, position in absent)
    head = format_heads(heads)
    return VerifyAuditResponse(
        records=len(rows),
        faults=faults,
        head=head,
        next_cursor=head if more else None,
    )


def _faults_of(keyring: Keyring, record: Record, before: Head) -> Iterator[AuditFault]:
    if (missing := record.position - before.position - 1) > 0:
        problem = (
            f"Records are missing from here, {missing:,} in all, so the next cannot be checked."
        )
        yield _fault(record.chain, before.position + 1, problem)
    elif record.link != link_of(keyring, before.link, record[:-1]):
        problem = "This record was edited, inserted or moved, or the one before it was."
        yield _fault(record.chain, record.position, problem)


def _fault(chain: int, position: int, problem: str) -> AuditFault:
    return AuditFault(place=f"{chain}:{position}", problem=problem)
