import asyncio
import os
import signal
from contextlib import contextmanager

import asyncpg
import pytest

from backstay.errors import BackstayError
from backstay.shared.settings import CannotStart
from backstay.shared.storage import database as pool
from backstay.shared.storage.connections import one_connection
from backstay.shared.storage.database import open_database
from tests.operations.tools import PASSWORD, Cluster, name_in, psql

OUTAGE = "RUNTIME_UNAVAILABLE"


@pytest.fixture
async def database(database_url):
    async with open_database(database_url, "test") as database:
        yield database


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(pool, "QUERY_SECONDS", 1.0)


def causes(caplog):
    return [record.cause for record in caplog.records if record.msg == "PostgreSQL is away"]


async def until_it_answers(database, sql="SELECT true"):
    async with asyncio.timeout(20):
        while True:
            (result,) = await asyncio.gather(database.fetch_row(sql), return_exceptions=True)
            if not isinstance(result, BackstayError) and result[0]:
                return
            await asyncio.sleep(0.01)


@contextmanager
def frozen(pids):
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize(
    ("sql", "arguments", "raised"),
    [
        ("SELECT $1::int", [], asyncpg.InterfaceError),
        ("SELECT $1::int", [1, 2], asyncpg.InterfaceError),
        ("SELECT $1::record", [(1,)], asyncpg.UnsupportedClientFeatureError),
        ("SELECT $1::int", [2**40], asyncpg.DataError),
        ("SELECT $1::uuid[]", [["nonsense"]], asyncpg.DataError),
        ("SELECT $1::text", ["\ud800"], asyncpg.DataError),
        ("SELECT $1::text", ["\0"], asyncpg.DataError),
        ("SELECT FROM nowhere", [], asyncpg.UndefinedTableError),
    ],
)
async def test_a_mistake_in_a_statement_is_no_outage(database, caplog, sql, arguments, raised):
    for _ in range(pool.POOL_SIZE + 1):  # No connection may be lost to the pool.
        with pytest.raises(raised):
            await database.fetch(sql, *arguments)

    assert causes(caplog) == []


async def test_a_refused_argument_does_not_stop_the_clock_that_leases_go_by(database, database_url):
    with pytest.raises(asyncpg.DataError):
        await database.fetch("SELECT $1::int", "private")
    between = float(psql(database_url, "SELECT extract(epoch FROM now())"))

    clock = "SELECT extract(epoch FROM now())::float8"
    rows = await asyncio.gather(*(database.fetch_row(clock) for _ in range(20)))

    assert min(row[0] for row in rows) > between


async def test_a_frozen_server_fails_every_waiting_query(tmp_path, impatient, caplog):
    with Cluster(tmp_path) as cluster:
        async with open_database(cluster.url, "test") as database:
            busy = (database.fetch_row("SELECT pg_backend_pid(), pg_sleep(0.1)") for _ in range(4))
            backends = {row[0] for row in await asyncio.gather(*busy)}

            # Some have a connection, some are opening one, and most wait for the pool.
            with frozen([cluster.postmaster.pid, *backends]):
                async with asyncio.timeout(20):
                    queries = (database.fetch("SELECT $1::text", "private") for _ in range(400))
                    failures = await asyncio.gather(*queries, return_exceptions=True)

            assert {failure.code for failure in failures} == {OUTAGE}
            assert causes(caplog) == ["it did not answer in time"]
            await until_it_answers(database)


async def test_a_vanished_server_is_an_outage_until_it_is_back(tmp_path, caplog):
    cluster = Cluster(tmp_path).__enter__()
    try:
        async with open_database(cluster.url, "test") as database:
            running = asyncio.create_task(database.fetch("SELECT pg_sleep(60), $1", "private"))
            await until_it_answers(
                database, "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
            )
            cluster.__exit__()
            for query in (running, database.fetch("SELECT"), database.fetch("SELECT")):
                with pytest.raises(BackstayError, match=OUTAGE):
                    await query
            with pytest.raises(BackstayError, match="DATABASE_URL: Connection refused"):
                async with one_connection(cluster.url, patience=0):
                    pass

            cluster.__enter__()
            await until_it_answers(database)
    finally:
        cluster.__exit__()
    assert causes(caplog) == ["terminating connection due to administrator command"]


async def test_a_query_that_is_given_up_stops_on_the_server(database, impatient):
    with pytest.raises(BackstayError, match=OUTAGE):
        await database.fetch("SELECT pg_sleep(60)")

    await until_it_answers(
        database, "SELECT count(*) = 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    )


async def test_cancelled_callers_cost_the_pool_no_connection(database):
    for turns in range(60):
        query = asyncio.create_task(database.fetch("SELECT $1::int", turns))
        for _ in range(turns):
            await asyncio.sleep(0)
        query.cancel()
        await asyncio.wait([query])

    busy = (database.fetch_row("SELECT pg_backend_pid(), pg_sleep(0.05)") for _ in range(100))
    assert len({row[0] for row in await asyncio.gather(*busy)}) >= pool.POOL_SIZE


async def test_a_changed_password_is_an_outage_that_says_so(database, database_url, caplog):
    psql(database_url, "ALTER ROLE current_user PASSWORD 'another'")

    with pytest.raises(BackstayError, match=OUTAGE):
        await database.fetch("SELECT")

    assert causes(caplog) == [f'password authentication failed for user "{name_in(database_url)}"']


async def test_connections_that_turn_out_read_only_are_replaced(database, database_url, caplog):
    psql(
        database_url,
        "CREATE TABLE notes (note text)",
        "ALTER ROLE current_user SET default_transaction_read_only = on",
    )
    with pytest.raises(BackstayError, match=OUTAGE):
        await database.fetch("INSERT INTO notes VALUES ($1)", "private")
    assert causes(caplog) == ["cannot execute INSERT in a read-only transaction"]

    psql(
        database_url, "SET default_transaction_read_only = off", "ALTER ROLE current_user RESET ALL"
    )
    await database.fetch("INSERT INTO notes VALUES ($1)", "private")


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (PASSWORD, "wrong", "password authentication failed"),
        (f":{PASSWORD}", "", "password"),
        (PASSWORD, f"{PASSWORD}/x", "percent-encode the password"),
        ("postgresql:", "mysql:", "not a usable PostgreSQL URL"),
        ("/own_", "/other_", "password authentication failed"),
    ],
)
async def test_a_wrong_url_is_named_and_not_quoted(database_url, old, new, problem):
    with pytest.raises(CannotStart, match=problem) as refusal:
        async with one_connection(database_url.replace(old, new)):
            pass
    assert "DATABASE_URL" in str(refusal.value)
    assert PASSWORD not in str(refusal.value)
