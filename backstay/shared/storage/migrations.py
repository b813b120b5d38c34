"""Numbered migrations: `<service>/migrations/0001_name.sql`, applied once each, in order."""

from importlib.resources import files
from importlib.resources.abc import Traversable

import asyncpg

from backstay.shared.logs import log
from backstay.shared.settings import CannotStart
from backstay.shared.storage.connections import Connection


async def lock_schema(connection: Connection, schema: str) -> None:
    """Until the transaction ends. It holds up other migrations and rotations, and no query."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"backstay {schema}")


async def is_set_up(connection: Connection, schema: str) -> bool:
    return await connection.fetchval("SELECT to_regclass($1)", f"{schema}.migrations") is not None


async def pending_migrations(connection: Connection, schema: str) -> dict[int, Traversable]:
    """By version, in order.

    Versions that this code does not know are left alone, so that an old replica can restart in
    the middle of an upgrade.
    """
    known = {
        int(file.name.partition("_")[0]): file for file in (files(schema) / "migrations").iterdir()
    }
    applied = {row[0] for row in await connection.fetch(f"SELECT version FROM {schema}.migrations")}
    return {version: known[version] for version in sorted(known.keys() - applied)}


async def migrate(connection: Connection, schema: str) -> None:
    """Bring a service's schema, named like its package, up to date. Call it in a transaction."""
    # Replicas that start together take turns, and the later ones find nothing to do.
    await lock_schema(connection, schema)
    # Behind a pooler the role has these off, and a migration may well read a whole table.
    await connection.execute("SET LOCAL enable_seqscan = on; SET LOCAL enable_bitmapscan = on")
    if not await is_set_up(connection, schema):
        await connection.execute(
            f"""
            CREATE SCHEMA IF NOT EXISTS {schema};
            CREATE TABLE {schema}.migrations (
                version integer PRIMARY KEY,
                applied_at timestamptz NOT NULL DEFAULT now()
            )
            """
        )
    for version, file in (await pending_migrations(connection, schema)).items():
        try:
            await connection.execute(file.read_text(encoding="utf-8"))
        except asyncpg.RaiseError as unmet:  # The migration says what it needs.
            raise CannotStart(unmet.args[0]) from None
        await connection.execute(f"INSERT INTO {schema}.migrations VALUES ($1)", version)
        log.info("migrated", extra={"schema": schema, "migration": file.name})
