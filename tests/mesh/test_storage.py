"""Migrations and keys, on a PostgreSQL that the operator runs."""

import asyncio
import signal
import uuid
from importlib.resources import files

import asyncpg
import pytest

from backstay.local.child import stop
from backstay.local.postgres import PrivatePostgres
from backstay.shared.storage.setup import SCHEMAS, open_storage
from tests.cli.commands import backstay, complaint, output
from tests.support.api import Api, answer, refusal
from tests.support.mesh import PROJECT
from tests.support.scripted_model import says
from tests.support.settings import storage_settings

KEY = "the-operators-key-0123456789abcdef"
WRONG_KEY = "BACKSTAY_ENCRYPTION_KEY is not the key that this database was encrypted with."


async def fetch(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return [tuple(row) for row in await connection.fetch(statement)]
    finally:
        await connection.close()


def sql(url, statement):
    return asyncio.run(fetch(url, statement))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    postgres = PrivatePostgres(tmp_path_factory.mktemp("external"), "the-password")
    postmaster = postgres.start()
    yield postgres.url
    stop(postmaster, signal.SIGINT)


@pytest.fixture
def url(server):
    """An empty database, whose owner is no superuser."""
    name = f"app_{uuid.uuid4().hex}"
    sql(server, f"CREATE ROLE {name} LOGIN PASSWORD 'p@ss'")
    sql(server, f"CREATE DATABASE {name} OWNER {name}")
    sql(server.removesuffix("postgres") + name, "CREATE EXTENSION vector")
    return f"postgresql://{name}:p%40ss@{server.partition('@')[2].partition('/')[0]}/{name}"


def migrate(url, key=KEY):
    return backstay("migrate", DATABASE_URL=url, BACKSTAY_ENCRYPTION_KEY=key)


def bookkeeping(url):
    tables = [f"{schema}.{table}" for schema in SCHEMAS for table in ("migrations", "keys")]
    return [sql(url, f"SELECT * FROM {table} ORDER BY 1") for table in tables]


async def test_replicas_that_start_together_migrate_once_and_agree_on_the_keys(url):
    settings = storage_settings(url, KEY)

    async def start(schema):
        async with open_storage(settings, schema) as (_, keyring):
            return keyring

    keyrings = await asyncio.gather(*map(start, SCHEMAS * 8))

    for at, schema in enumerate(SCHEMAS):
        first, *others = keyrings[at :: len(SCHEMAS)]
        sealed = first.seal(b"text", "owner", "place")
        assert {other.open(sealed, "owner", "place") for other in others} == {b"text"}
        assert {other.digest(b"text") for other in others} == {first.digest(b"text")}
        written = len(list((files(schema) / "migrations").iterdir()))
        assert await fetch(url, f"SELECT count(*) FROM {schema}.migrations") == [(written,)]


def test_migrate_can_be_repeated_also_by_an_older_release(url):
    assert output(migrate(url)).splitlines() == [f"{each} is up to date." for each in SCHEMAS]
    sql(url, "INSERT INTO session_store.migrations VALUES (9999)")
    before = bookkeeping(url)

    output(migrate(url))

    assert bookkeeping(url) == before


def test_a_missing_or_short_key_is_refused_before_anything_is_written(url):
    assert complaint(migrate(url, "")) == "BACKSTAY_ENCRYPTION_KEY is not set.\n"
    short = complaint(migrate(url, KEY[:31]))

    assert "BACKSTAY_ENCRYPTION_KEY" in short
    assert "at least 32" in short
    assert KEY[:31] not in short
    assert sql(url, "SELECT to_regnamespace('session_store')") == [(None,)]


def test_a_wrong_key_refuses_start_up_and_harms_nothing(url, model, tmp_path):
    output(migrate(url))
    before = bookkeeping(url)

    # A new data directory generates a key of its own.
    serve = ("serve", PROJECT, "--port", 0, "--data-dir", tmp_path)
    served = complaint(backstay(*serve, DATABASE_URL=url, MODEL_URL=model.url))

    assert WRONG_KEY in served
    assert served.endswith("could not start. Its log is above.\n")
    assert complaint(migrate(url, KEY.upper())).startswith(WRONG_KEY)
    assert bookkeeping(url) == before


def test_a_url_that_does_not_work_is_explained_and_not_quoted(url):
    not_owned = f"{url.rpartition('/')[0]}/postgres"
    causes = {
        url.replace("postgresql", "mysql"): "DATABASE_URL is not a usable PostgreSQL URL",
        url.replace("p%40ss", "p%40ssword"): "password authentication failed",
        not_owned: "permission denied for database",
    }
    for given, cause in causes.items():
        problem = complaint(migrate(given))

        assert cause in problem
        assert "p@ss" not in problem
        assert "p%40ss" not in problem


def test_with_the_url_and_the_key_the_data_directory_can_be_lost(url, new_mesh, model):
    def new():
        return new_mesh(DATABASE_URL=url, BACKSTAY_ENCRYPTION_KEY=KEY)

    with new() as first, first.admin.new_actor("member") as api:
        run = api.start(model.script(says("Kept.")).tag)
        result = run.result()
        assert result["output"] == {"text": "Kept."}
        assert (first.info["databaseUrl"], first.info["pids"]["postgres"]) == (url, [])
        assert not (first.data_dir / "postgres").exists()

    with new() as second, Api(second.url, api.token, api.actor_id) as api:
        assert answer(api.get(f"{run.path}/result")) == result
        assert answer(second.admin.get(run.path))["status"] == "completed"
        old_admin = {"Authorization": f"Bearer {first.admin.token}"}
        assert refusal(api.get(run.path, headers=old_admin)) == (401, "UNAUTHENTICATED")
