"""Listing, exporting and counting, on more records than a mesh would make in a test."""

import asyncio
from datetime import UTC, datetime

import pytest

from backstay.admin.v1 import audit_pb2 as messages
from backstay.errors import BackstayError
from backstay.shared.ids import new_id
from session_store.audit import listing, totals
from tests.support.counting import counting


async def pages(storage, read, request):
    found = [await read(storage.database, storage.cursors, request)]
    while found[-1].next_cursor:
        request.cursor = found[-1].next_cursor
        found.append(await read(storage.database, storage.cursors, request))
    return found


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


async def test_a_filter_scans_a_bounded_stretch_for_each_page_and_misses_nothing(storage):
    await storage.fill(3, actor_id="rare")
    await storage.fill(listing.MOST_SCANNED - 2)
    await storage.fill(1, actor_id="rare", tenant="other")
    request = messages.ListAuditRecordsRequest(tenant="acme", actor_id="rare")

    found = await pages(storage, listing.find_records, request)

    assert [[record.target for record in page.records] for page in found] == [["2", "1"], ["0"]]


async def test_a_runs_records_are_found_without_a_scan_of_the_others(storage):
    run_id = new_id()
    await storage.fill(3, run_id=run_id)
    await storage.fill(1, run_id=run_id, tenant="other")
    await storage.fill(listing.MOST_SCANNED, run_id=new_id())

    async def targets(**fields):
        request = messages.ListAuditRecordsRequest(tenant="acme", limit=2, **fields)
        found = await pages(storage, listing.find_records, request)
        return [[record.target for record in page.records] for page in found]

    assert await targets(run_id=run_id) == [["2", "1"], ["0"]]
    assert await targets(run_id=run_id, target="1") == [["1"]]
    assert await targets(run_id="not-an-id") == [[]]


async def test_an_export_gives_every_record_once_or_those_of_one_tenant_and_time(storage):
    await storage.fill(2, tenant="zeta")
    await storage.fill(listing.EXPORT_RECORDS + 1)
    between = datetime.now(UTC)
    await storage.fill(1, tenant="zeta")

    async def exported(**fields):
        request = messages.ExportAuditRecordsRequest(**fields)
        found = await pages(storage, listing.export_records, request)
        return [record.position for page in found for record in page.records]

    acme = list(range(3, listing.EXPORT_RECORDS + 4))
    assert await exported() == [*acme, 1, 2, acme[-1] + 1]
    assert await exported(tenant="acme") == acme
    assert await exported(since=between) == [acme[-1] + 1]
    assert await exported(tenant="zeta", until=between) == [1, 2]


async def test_a_cursor_does_not_lead_into_another_tenant(storage):
    await storage.fill(1, tenant="zeta")
    everyones = await pages(storage, listing.export_records, messages.ExportAuditRecordsRequest())
    request = messages.ExportAuditRecordsRequest(tenant="acme", cursor=everyones[0].next_cursor)

    with pytest.raises(BackstayError, match="INVALID_INPUT"):
        await pages(storage, listing.export_records, request)


async def test_totals_are_the_same_before_during_and_after_adding_up(storage):
    await storage.fill(4, name="a.do")
    await storage.fill(1, name="a.do", redactions=7)
    await storage.fill(2, name="b.do", code="FORBIDDEN", repeats=4)
    await storage.fill(1, tenant="other")
    await storage.tamper(
        "UPDATE audit SET at = CASE position WHEN 1 THEN '2026-01-31 23:59Z' "
        "WHEN 2 THEN '2026-02-01 00:00Z' ELSE timestamptz '2026-02-02 10:30Z' END"
    )

    async def counted(period, **fields):
        request = messages.ListAuditTotalsRequest(
            tenant="acme", period=f"AUDIT_PERIOD_{period}", limit=1, **fields
        )
        return [
            (each.period_start.ToJsonString()[5:13], each.action, *counts)
            for page in await pages(storage, totals.read_totals, request)
            for each in page.totals
            for counts in [(each.allowed, each.redacted, each.refused)]
        ]

    for _ in range(3):
        assert await counted("MONTH") == [
            ("02-01T00", "a.do", 3, 1, 0),
            ("02-01T00", "b.do", 0, 0, 10),
            ("01-01T00", "a.do", 1, 0, 0),
        ]
        assert await counted("DAY", until=utc("2026-02-01")) == [("01-31T00", "a.do", 1, 0, 0)]
        assert await counted("HOUR", since=utc("2026-02-02 10:45"), action="a.do") == [
            ("02-02T10", "a.do", 2, 1, 0)
        ]
        await asyncio.gather(*(totals.add_up(storage.database) for _ in range(3)))

    await storage.fill(1, name="c.do")
    assert [row[1:] for row in await counted("DAY", action="c.do")] == [("c.do", 1, 0, 0)]
    sums = "SELECT sum(allowed + redacted + refused) FROM session_store.audit_totals"
    assert (await storage.database.fetch_row(sums))[0] == 16


@pytest.mark.parametrize(("period", "periods"), [("HOUR", 2400), ("DAY", 100), ("MONTH", 4)])
async def test_all_pages_of_totals_together_read_each_hour_a_few_times(storage, period, periods):
    await storage.tamper(
        "INSERT INTO audit_totals SELECT 'acme', '2025-01-01Z'::timestamptz + n * interval '1h', "
        "action, 1, 0, 0 FROM generate_series(0, 2399) AS n, unnest(ARRAY['a', 'b']) AS action"
    )
    request = messages.ListAuditTotalsRequest(
        tenant="acme", period=f"AUDIT_PERIOD_{period}", limit=min(99, periods // 20 + 1)
    )

    async with counting(
        storage.settings.database_url.get_secret_value(), "audit_totals"
    ) as counter:
        storage.database = counter
        found = [
            each
            for page in await pages(storage, totals.read_totals, request)
            for each in page.totals
        ]

    assert (len(found), sum(each.allowed for each in found)) == (2 * periods, 4800)
    assert 0 < counter.read < 12 * 4800
