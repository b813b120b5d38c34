"""Reports of many pages: each group comes once, and no page reads the rows of the others."""

from collections import Counter
from datetime import date, timedelta

import pytest

from backstay.agent.v1.usage_pb2 import ReportUsageRequest
from session_store.usage.reports import read_totals
from tests.support.counting import counting

SINCE, UNTIL = date(2025, 1, 20), date(2025, 3, 4)
# Some days have no usage, some actors have none on a day, and the rows reach past both ends.
ROWS = [
    (SINCE + timedelta(day), f"actor-{actor}", operation, day * actor + 100)
    for day in range(-2, 46)
    for actor in range(40)
    for operation in ("probe.a", "probe.b")
    if day % 7 != 3 and (day + actor) % 5
]
FILL = """
INSERT INTO session_store.daily_usage (
    tenant, day, actor_id, operation_key, attempts, deployment, unserved_attempts,
    unknown_attempts, unpriced_attempts, estimated_tokens, timed_attempts
)
SELECT $1, *, 'main', 0, 0, 0, 0, 0 FROM unnest($2::date[], $3::text[], $4::text[], $5::int[])
"""


def expected(by, actor_id):
    sums, letters = Counter(), 10 if "day" in by else 7 if "month" in by else 0
    for day, actor, operation, attempts in ROWS:
        if SINCE <= day <= UNTIL and actor_id in ("", actor):
            keys = str(day)[:letters], actor * ("actor" in by), operation * ("operation" in by)
            sums[keys] += attempts
    return sorted(sums.items())


@pytest.mark.parametrize(
    ("by", "actor_id", "limit"),
    [
        ("", "", 1),
        ("day", "", 2),
        ("month,operation", "", 3),
        ("actor", "", 4),
        ("operation,actor", "", 5),
        ("actor,month", "", 7),
        ("actor,day,operation", "", 99),
        ("actor,day", "actor-7", 3),
    ],
)
async def test_all_pages_together_read_each_row_a_few_times(metered, tenant, by, actor_id, limit):
    metered.sql(FILL, tenant.name, *zip(*ROWS, strict=True))
    asked = ReportUsageRequest(
        tenant=tenant.name,
        actor_id=actor_id,
        by=by,
        since=str(SINCE),
        until=str(UNTIL),
        limit=limit,
    )
    found = []

    async with counting(metered.info["databaseUrl"], "daily_usage") as database:
        while not found or asked.cursor:
            page = await read_totals(database, asked)
            found += page.totals
            asked.cursor = page.next_cursor

    keys = [(total.period, total.actor_id, total.operation_key) for total in found]
    assert list(zip(keys, (total.attempts for total in found), strict=True)) == expected(
        by, actor_id
    )
    assert 0 < database.read < 5 * len(ROWS)
