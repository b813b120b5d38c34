import asyncio
import queue
import re
import threading
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from backstay.errors import BackstayError
from backstay.internal.store.v1.store_pb2 import FollowRequest, Read
from backstay.internal.store.v1.store_pb2_grpc import StoreServiceStub
from backstay.shared.ids import token_hash
from backstay.shared.rpc.channel import bearer, open_channel
from backstay.shared.setting_types import Secret
from backstay.shared.settings import CannotStart
from backstay.shared.storage.connections import one_connection
from backstay.shared.storage.database import open_database
from backstay.shared.storage.pooler import PLANNING
from backstay.shared.storage.setup import migrate_all, open_storage, rotate_all
from tests.operations.keepsakes import Keepsakes
from tests.operations.pgbouncer import pgbouncer
from tests.operations.tools import backstay, name_in, new_secret, psql
from tests.support.scripted_model import says
from tests.support.settings import storage_settings

pytestmark = pytest.mark.slow

DIRECT = "BACKSTAY_DIRECT_DATABASE_URL"
SERVICE_TOKEN, KEY = new_secret(), new_secret()


@pytest.fixture
def ready_url(database_url):
    """A database whose role has been set up as the manual says."""
    role = name_in(database_url)
    psql(database_url, *(f"ALTER ROLE {role} SET {k} = {v}" for k, v in PLANNING.items()))
    return database_url


@contextmanager
def waiting_reader(mesh, replica, run, after):
    """The answer of one store replica, which is already waiting for the run's next event."""
    read = {"token_hash": token_hash(run.api.token), "run_id": run.id, "after": after}
    requests = queue.SimpleQueue()
    with open_channel(grpc, mesh.address("session-store", replica), None) as channel:
        responses = StoreServiceStub(channel).Follow(
            iter(requests.get, None), metadata=bearer(SERVICE_TOKEN), timeout=20
        )
        try:
            reads = [Read(read_id=1, wait=True, **read), Read(read_id=2, **read)]
            requests.put(FollowRequest(reads=reads))
            assert [page.read_id for page in next(responses).pages] == [2]
            yield lambda: next(responses).pages[0].events
        finally:
            requests.put(None)


def assert_both_stores_follow_a_run(mesh, model):
    """One of them makes the commit, so the other must find out."""
    gate = threading.Event()
    run = mesh.admin.start(model.script(says("One, ", gate, "two.")).tag)
    after = run.wait_for("output.delta")["sequence"]
    with ExitStack() as stack:
        readers = [stack.enter_context(waiting_reader(mesh, at, run, after)) for at in (0, 1)]
        gate.set()
        assert [reader()[0].output_delta.text for reader in readers] == ["two.", "two."]


def exercise(mesh, model):
    with mesh.admin.new_actor("member") as member:
        keepsakes = Keepsakes(member, model)
        runs = [member.start(model.script(says(f"Run {each}.")).tag) for each in range(10)]
        assert [run.result()["output"] for run in runs] == [
            {"text": f"Run {each}."} for each in range(10)
        ]
        keepsakes.assert_whole(member)
    assert_both_stores_follow_a_run(mesh, model)
    assert [record for record in mesh.log_records() if record["level"] != "info"] == []


def logged(mesh, message):
    return [record for record in mesh.log_records() if record["message"] == message]


def test_polling_carries_two_replicas_behind_a_pooler_that_keeps_nothing(
    new_mesh, model, ready_url, tmp_path
):
    with (
        pgbouncer(tmp_path, ready_url, max_prepared_statements=0) as url,
        new_mesh(replicas=2, DATABASE_URL=url, BACKSTAY_SERVICE_TOKEN=SERVICE_TOKEN) as mesh,
    ):
        exercise(mesh, model)
        assert len(logged(mesh, "replicas learn of commits by polling")) == 2
        assert {each["prepared_statements"] for each in logged(mesh, "behind a pooler")} == {False}


def test_a_direct_url_carries_notices_round_a_pooler_that_keeps_statements(
    new_mesh, model, ready_url, tmp_path
):
    variables = {DIRECT: ready_url, "BACKSTAY_SERVICE_TOKEN": SERVICE_TOKEN}
    with (
        pgbouncer(tmp_path, ready_url) as url,
        new_mesh(replicas=2, DATABASE_URL=url, **variables) as mesh,
    ):
        exercise(mesh, model)
        assert {each["prepared_statements"] for each in logged(mesh, "behind a pooler")} == {True}

        asyncio.run(overhear_a_commit(ready_url, mesh, model))


async def overhear_a_commit(url, mesh, model):
    """A replica announces its commits only once it has heard another's greeting."""
    notices, run_ids = [], []
    async with one_connection(url) as connection, asyncio.timeout(20):
        await connection.add_listener("backstay_commits", lambda *heard: notices.append(heard[-1]))
        while not any(run_id in notice for run_id in run_ids for notice in notices):
            run = mesh.admin.start(model.script(says("Hi.")).tag)
            run_ids.append(run.id)
            await asyncio.to_thread(run.events)


async def test_the_start_up_error_holds_the_sql_that_mends_it(database_url, tmp_path):
    with pgbouncer(tmp_path, database_url) as url, pytest.raises(CannotStart) as refusal:
        async with open_database(url, "test"):
            pass

    psql(database_url, re.search("`(.*)`", str(refusal.value))[1])

    with pgbouncer(tmp_path, database_url) as url:
        async with open_database(url, "test") as database:
            for name, value in PLANNING.items():
                assert tuple(await database.fetch_row("SELECT current_setting($1)", name)) == (
                    value,
                )


@pytest.mark.parametrize(
    ("mode", "kept"), [("transaction", 0), ("transaction", 200), ("session", 0)]
)
async def test_statements_find_their_way_among_server_connections(ready_url, tmp_path, mode, kept):
    settings = {"pool_mode": mode, "max_prepared_statements": kept}
    if mode == "session":
        settings["default_pool_size"] = 20
    with pgbouncer(tmp_path, ready_url, **settings) as url:
        async with open_database(url, "test") as database:
            sums = await asyncio.gather(
                *(database.fetch_row(f"SELECT $1::int + {n % 7}", n) for n in range(200))
            )
            assert [row[0] for row in sums] == [n + n % 7 for n in range(200)]
            (named,) = await database.fetch_row("SELECT count(*) FROM pg_prepared_statements")
            assert bool(named) == bool(kept)


async def test_migration_and_rotation_work_through_a_pooler(ready_url, tmp_path):
    with pgbouncer(tmp_path, ready_url, max_prepared_statements=0) as url:
        await migrate_all(storage_settings(url, KEY))
        await rotate_all(storage_settings(url, new_secret(), KEY))
    assert psql(ready_url, "SELECT max(id) FROM session_store.keys") == "2"


async def test_statement_mode_is_named(ready_url, tmp_path):
    with (
        pgbouncer(tmp_path, ready_url, pool_mode="statement") as url,
        pytest.raises(BackstayError, match="not allowed in statement pooling mode"),
    ):
        await migrate_all(storage_settings(url, KEY))


async def test_a_direct_url_must_pass_no_pooler_but_may_be_down(ready_url, tmp_path):
    settings = storage_settings(ready_url, KEY)
    with pgbouncer(tmp_path, ready_url) as url:
        direct = Secret(url)
        with pytest.raises(CannotStart, match=f"{DIRECT} leads to a pooler"):
            async with open_storage(settings, "session_store", direct):
                pass

    async with open_storage(settings, "session_store", direct) as (database, _):
        assert database.listen_url == url


def test_the_doctor_names_a_poolers_traps(cluster, database_url, tmp_path):
    with pgbouncer(tmp_path, database_url, max_prepared_statements=0) as url:
        status, said = backstay("doctor", DATABASE_URL=url)
        assert status == 1
        assert re.search("fault +pooler: .*ALTER ROLE", said)
        assert re.search("warning pooler: .*max_prepared_statements", said)
        assert re.search(f"warning pooler: .*{DIRECT}", said)

        _, said = backstay("doctor", DATABASE_URL=url, **{DIRECT: url})
        assert f"fault   notices: {DIRECT} leads to a pooler" in said

        _, said = backstay("doctor", DATABASE_URL=url, **{DIRECT: cluster.url})
        assert "lead to different databases" in said
