"""Finds out whether a pooler such as PgBouncer stands in front of PostgreSQL, and what it keeps.

In transaction mode each statement may meet another server connection, so nothing that one leaves
behind can be counted on: no setting, no prepared statement and no LISTEN.
"""

import uuid

from backstay.shared.secret_names import DATABASE_URL, DIRECT_DATABASE_URL
from backstay.shared.settings import CannotStart
from backstay.shared.storage.connections import Connection

# Every statement is written for one index. Left alone, PostgreSQL either plans each execution
# anew, or keeps a plan made for an empty table and scans it as it grows.
PLANNING = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
}


async def is_pooled(connection: Connection) -> bool:
    """A pooler greets its clients with a process id of its own making."""
    backend: int = await connection.fetchval("SELECT pg_backend_pid()")
    return backend != connection.get_server_pid()


async def require_direct(connection: Connection) -> None:
    if await is_pooled(connection):
        raise CannotStart(
            f"{DIRECT_DATABASE_URL} leads to a pooler, where LISTEN does not work. "
            "Point it at PostgreSQL itself, or unset it."
        )


async def require_planning(connection: Connection) -> None:
    """A pooler refuses these settings from a client, or drops them, so the role must carry them.

    Setting them for each statement instead would cost it a transaction and its round trips.
    """
    role, database, *values = await connection.fetchval(
        "SELECT ARRAY[quote_ident(current_user), quote_ident(current_database())::text, "
        + ", ".join(f"current_setting('{name}')" for name in PLANNING)
        + "]"
    )
    if mends := [
        f"ALTER ROLE {role} IN DATABASE {database} SET {name} = {wanted};"
        for (name, wanted), value in zip(PLANNING.items(), values, strict=True)
        if value != wanted
    ]:
        raise CannotStart(
            f"{DATABASE_URL} leads to a pooler, which cannot pass on Backstay's planner settings. "
            f"Run `{' '.join(mends)}` and then have the pooler reconnect (RECONNECT, in PgBouncer)."
        )


async def keeps_prepared_statements(connection: Connection) -> bool:
    """A pooler that carries statements between server connections gives them names of its own."""
    name = f"backstay_{uuid.uuid4().hex}"
    async with connection.transaction():
        statement = await connection.prepare(
            "SELECT EXISTS (SELECT FROM pg_prepared_statements WHERE name = $1)", name=name
        )
        passed_through = await statement.fetchval(name)
        if passed_through:
            await connection.execute(f"DEALLOCATE {name}")
    return not passed_through
