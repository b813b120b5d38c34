import asyncio
import os
import select
import signal
import socket
import stat
import subprocess
import sys
from urllib.parse import urlsplit

import asyncpg
import pytest

from backstay.local import LocalError, postgres
from backstay.local.child import stop
from backstay.local.postgres import PrivatePostgres
from backstay.local.programs import postgres_bin

PASSWORD = "p@ss/w%rd :#?"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and prctl")


@pytest.fixture
def database(tmp_path):
    postgres_bin()
    return PrivatePostgres(tmp_path / "data", PASSWORD)


@pytest.fixture
def start():
    started = []

    def start(database):
        started.append(database.start())
        return started[-1]

    yield start
    for postmaster in started:
        stop(postmaster, signal.SIGINT)


async def value_of(url, query):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


async def test_it_serves_vectors_durably_and_only_to_the_password(database, start, tmp_path):
    postmaster = start(database)
    await value_of(database.url, "create extension vector")
    assert await value_of(database.url, "select '[0,3]'::vector <-> '[4,0]'") == 5
    for setting, value in {
        "fsync": "on",
        "server_encoding": "UTF8",
        "listen_addresses": "127.0.0.1",
        "unix_socket_directories": "",
    }.items():
        assert await value_of(database.url, f"show {setting}") == value
    methods = "select array_agg(distinct auth_method) from pg_hba_file_rules"
    assert await value_of(database.url, methods) == ["scram-sha-256"]
    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(database.url, password="wrong")

    data = tmp_path / "data"
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert {path.name for path in data.iterdir()} == {"postgres", "postgres.lock", "postgres.log"}
    assert (data / "postgres/postmaster.pid").read_text().split()[0] == str(postmaster.pid)
    postmaster.send_signal(signal.SIGINT)
    assert postmaster.wait(30) == 0


async def test_a_failed_statement_leaves_no_values_in_the_log(database, start):
    start(database)
    await value_of(database.url, "create table notes (note text primary key)")
    with pytest.raises(asyncpg.UniqueViolationError):
        await value_of(database.url, "insert into notes values ('private'), ('private')")
    assert "duplicate key" in database.log.read_text()
    assert "private" not in database.log.read_text()


@linux_only
async def test_it_restarts_after_a_kill_that_left_a_busy_backend(database, start):
    postmaster = start(database)
    await value_of(database.url, "create table kept as select 7 as number")
    busy = await asyncpg.connect(database.url, server_settings={"statement_timeout": "60s"})
    spinning = asyncio.Event()
    busy.add_log_listener(lambda *_: spinning.set())
    query = asyncio.create_task(
        busy.execute("do $$ begin raise notice 'up'; loop end loop; end $$")
    )
    await asyncio.wait_for(spinning.wait(), 30)
    postmaster.kill()
    postmaster.wait()

    start(database)
    assert await value_of(database.url, "select number from kept") == 7
    with pytest.raises(asyncpg.ConnectionDoesNotExistError):
        await query


async def test_a_stale_pid_file_may_name_a_living_process(database, start, tmp_path):
    stop(start(database), signal.SIGINT)
    # Another cluster's postmaster has the same uid, which is all that PostgreSQL checks.
    other = start(PrivatePostgres(tmp_path / "other", PASSWORD))
    (tmp_path / "data/postgres/postmaster.pid").write_text(f"{other.pid}\nready\n")
    start(database)
    assert await value_of(database.url, "select 1") == 1
    assert other.poll() is None


async def test_a_running_cluster_is_refused_and_left_alone(database, start, tmp_path, monkeypatch):
    start(database)
    monkeypatch.setattr(postgres, "_VACATE_SECONDS", 0.2)
    connection = await asyncpg.connect(database.url)
    with pytest.raises(LocalError, match="already running"):
        start(PrivatePostgres(tmp_path / "data", PASSWORD))
    assert await connection.fetchval("select 1") == 1
    await connection.close()


async def test_an_interrupted_first_start_does_no_harm(database, start, tmp_path):
    with start_in_another_process(tmp_path / "data") as supervisor:
        async with asyncio.timeout(60):
            while not (tmp_path / "data/postgres.new/PG_VERSION").exists():  # noqa: ASYNC110
                await asyncio.sleep(0.001)
        supervisor.kill()
    assert not (tmp_path / "data/postgres").exists()
    start(database)
    assert await value_of(database.url, "select 1") == 1


@linux_only
def test_it_shuts_down_cleanly_when_its_supervisor_is_killed(database, tmp_path):
    with start_in_another_process(tmp_path / "data") as supervisor:
        postmaster = os.pidfd_open(int(supervisor.stdout.readline()))
        supervisor.kill()
    assert select.select([postmaster], [], [], 30)[0]
    os.close(postmaster)
    assert database.log.read_text().endswith("database system is shut down\n")


def start_in_another_process(data_dir):
    script = (
        "import pathlib, sys; from backstay.local.postgres import PrivatePostgres\n"
        "print(PrivatePostgres(pathlib.Path(sys.argv[1]), 'first').start().pid, flush=True)\n"
        "sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, data_dir]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_a_failed_start_quotes_the_cause(database, start):
    taken = socket.create_server(("127.0.0.1", urlsplit(database.url).port))
    with taken, pytest.raises(LocalError, match="Address already in use"):
        start(database)


def test_an_unusable_data_directory_is_named(database, tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(LocalError, match="Choose a data directory"):
        database.start()
