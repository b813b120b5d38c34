"""Checks PostgreSQL, the way to it, and what Backstay keeps there."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping

import asyncpg

from backstay.doctor.findings import ANSWER_SECONDS, Finding, fault, ok, warning
from backstay.doctor.search import check_pgvector
from backstay.errors import BackstayError
from backstay.shared.secret_names import (
    DATABASE_URL,
    DIRECT_DATABASE_URL,
    ENCRYPTION_KEY,
    PREVIOUS_ENCRYPTION_KEY,
)
from backstay.shared.setting_types import Secret
from backstay.shared.settings import CannotStart
from backstay.shared.storage import pooler
from backstay.shared.storage.connections import Connection, cause_of, one_connection
from backstay.shared.storage.database import POOL_SIZE
from backstay.shared.storage.migrations import is_set_up, pending_migrations
from backstay.shared.storage.setup import SCHEMAS
from backstay.shared.storage.stored_keys import StoredKeys

_OLDEST_VERSION = 14
_PER_REPLICA = POOL_SIZE + 2  # One more commits, and one listens for notices.

_SERVER = """
SELECT
    current_setting('server_version_num')::int / 10000 AS version,
    current_setting('transaction_read_only') = 'on' AS read_only,
    has_database_privilege(current_database(), 'CREATE') AS may_create,
    current_setting('fsync') AS fsync,
    current_setting('synchronous_commit') AS synchronous_commit,
    current_setting('max_connections')::int AS max_connections,
    current_setting('superuser_reserved_connections')::int
        + coalesce(current_setting('reserved_connections', true)::int, 0)
        + (SELECT sum(numbackends) FROM pg_stat_database) - 1 AS taken
"""
# Notices stay within one database of one running server.
_IDENTITY = "SELECT (current_database(), pg_postmaster_start_time())"


async def check_database(environ: Mapping[str, str]) -> list[Finding]:
    findings: list[Finding] = []
    identities = {}

    async def visit(
        subject: str,
        variable: str,
        check: Callable[[Connection, Mapping[str, str]], AsyncIterator[Finding]],
    ) -> None:
        try:
            async with (
                one_connection(environ[variable], variable, patience=0) as connection,
                asyncio.timeout(ANSWER_SECONDS),
            ):
                identities[variable] = await connection.fetchval(_IDENTITY)
                async for finding in check(connection, environ):
                    findings.append(finding)  # noqa: PERF401 (what came before a failure counts)
        except CannotStart as problem:
            findings.append(fault(subject, str(problem)))
        except BackstayError as problem:
            mend = f"Check {variable}, and that the server and any pooler are running."
            findings.append(fault(subject, f"{problem.message} {mend}"))
        except asyncpg.PostgresError as error:
            findings.append(fault(subject, f"A check failed: {cause_of(error)}. See its log."))

    if DATABASE_URL in environ:
        await visit("database", DATABASE_URL, _check_main)
    if DIRECT_DATABASE_URL in environ:
        await visit("notices", DIRECT_DATABASE_URL, _check_direct)
    if len(set(identities.values())) > 1:
        elsewhere = f"{DIRECT_DATABASE_URL} and {DATABASE_URL} lead to different databases."
        findings.append(fault("notices", f"{elsewhere} Point both at the same one."))
    return findings


async def _check_direct(connection: Connection, _: Mapping[str, str]) -> AsyncIterator[Finding]:
    await pooler.require_direct(connection)
    yield ok("notices", f"{DIRECT_DATABASE_URL} passes no pooler.")


async def _check_main(connection: Connection, environ: Mapping[str, str]) -> AsyncIterator[Finding]:
    server = await connection.fetchrow(_SERVER)
    assert server is not None
    pooled = await pooler.is_pooled(connection)
    yield _version(server)
    yield _writing(server)
    yield _durability(server)
    yield await check_pgvector(connection)
    yield _room(server, pooled=pooled)
    if pooled:
        async for finding in _check_pooler(connection, environ):
            yield finding
    for schema in SCHEMAS:
        if not await is_set_up(connection, schema):
            yield _new_schema(schema, server)
            continue
        yield await _migrations(connection, schema)
        yield await _keys(connection, schema, environ)


def _version(server: asyncpg.Record) -> Finding:
    answers = f"PostgreSQL {server['version']} answers."
    if server["version"] < _OLDEST_VERSION:
        return fault("database", f"{answers} Upgrade it to {_OLDEST_VERSION} or later.")
    return ok("database", answers)


def _writing(server: asyncpg.Record) -> Finding:
    if server["read_only"]:
        mend = f"Point {DATABASE_URL} at the primary, or turn default_transaction_read_only off."
        return fault("database", f"It is read-only. {mend}")
    return ok("database", "It takes writes.")


def _durability(server: asyncpg.Record) -> Finding:
    if off := [name for name in ("fsync", "synchronous_commit") if server[name] == "off"]:
        risk = "a crash can forget a command that ran, which then runs again"
        return fault("database", f"With {' and '.join(off)} off, {risk}. Turn that on.")
    return ok("database", "Commits are durable: fsync and synchronous_commit are on.")


def _room(server: asyncpg.Record, *, pooled: bool) -> Finding:
    free = max(0, server["max_connections"] - server["taken"])
    room = f"{free} of its {server['max_connections']} connections are free"
    if free >= _PER_REPLICA:
        return ok("database", f"{room}.")
    # Behind a pooler a new replica shares the connections that are open.
    verdict = warning if pooled else fault
    need = f"another replica may need {_PER_REPLICA}"
    return verdict("database", f"Only {room}, and {need}. Raise max_connections.")


async def _check_pooler(
    connection: Connection, environ: Mapping[str, str]
) -> AsyncIterator[Finding]:
    try:
        await pooler.require_planning(connection)
    except CannotStart as problem:
        yield fault("pooler", str(problem))
    else:
        yield ok("pooler", "Its connections have the planner settings.")
    if await pooler.keeps_prepared_statements(connection):
        yield ok("pooler", "It keeps prepared statements.")
    else:
        mend = "Use PgBouncer 1.21 or later, with max_prepared_statements at 100 or more."
        yield warning("pooler", f"It keeps no prepared statements, so each is planned anew. {mend}")
    if DIRECT_DATABASE_URL not in environ:
        slow = "It carries no LISTEN, so store replicas learn of each other's events by polling."
        yield warning("pooler", f"{slow} Give them {DIRECT_DATABASE_URL}.")


def _new_schema(schema: str, server: asyncpg.Record) -> Finding:
    if not server["may_create"]:
        mend = f"Grant the user in {DATABASE_URL} CREATE on the database."
        return fault(schema, f"Its schema does not exist, and cannot be made. {mend}")
    mend = f"Run `backstay migrate`, or check {DATABASE_URL} if you expected data."
    return warning(schema, f"Its schema does not exist yet. {mend}")


async def _migrations(connection: Connection, schema: str) -> Finding:
    if pending := await pending_migrations(connection, schema):
        names = ", ".join(file.name for file in pending.values())
        return warning(schema, f"Migrations are pending: {names}. Run `backstay migrate`.")
    return ok(schema, "No migration is pending.")


async def _keys(connection: Connection, schema: str, environ: Mapping[str, str]) -> Finding:
    if ENCRYPTION_KEY not in environ:
        return fault(schema, f"It is encrypted, and {ENCRYPTION_KEY} is not set. Set it.")
    previous = environ.get(PREVIOUS_ENCRYPTION_KEY)
    keys = StoredKeys(
        schema, Secret(environ[ENCRYPTION_KEY]), Secret(previous) if previous else None
    )
    try:
        found = await keys.read(connection)
    except CannotStart as problem:
        return fault(schema, str(problem))
    if found.under_previous:
        mend = "Once every replica has both keys, run `backstay rotate-key`."
        return warning(schema, f"A rotation is unfinished: its keys are under the old one. {mend}")
    if previous:
        return warning(schema, f"It no longer needs {PREVIOUS_ENCRYPTION_KEY}. Remove that.")
    return ok(schema, f"{ENCRYPTION_KEY} is its key.")
