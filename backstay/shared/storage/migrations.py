"""Numbered migrations: `<service>/migrations/0001_name.sql`, applied once each, in order."""

from importlib.resources import files

import asyncpg

from backstay.shared.logs import log


async def migrate(connection: "asyncpg.Connection[asyncpg.Record]", schema: str) -> None:
    """Bring a service's schema, named like its package, up to date. Call it in a transaction.

    Versions that this code does not know are left alone, so that an old replica can restart in
    the middle of an upgrade.
    """
    # Replicas that start together take turns, and the later ones find nothing to do.
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"backstay {schema}")
    if await connection.fetchval("SELECT to_regclass($1)", f"{schema}.migrations") is None:
        await connection.execute(
            f"""
            CREATE SCHEMA IF NOT EXISTS {schema};
            CREATE TABLE {schema}.migrations (
                version integer PRIMARY KEY,
                applied_at timestamptz NOT NULL DEFAULT now()
            )
            """
        )
    applied = {row[0] for row in await connection.fetch(f"SELECT version FROM {schema}.migrations")}
    for file in sorted((files(schema) / "migrations").iterdir(), key=lambda file: file.name):
        version = int(file.name.partition("_")[0])
        if version not in applied:
            await connection.execute(file.read_text(encoding="utf-8"))
            await connection.execute(f"INSERT INTO {schema}.migrations VALUES ($1)", version)
            log.info("migrated", extra={"schema": schema, "migration": file.name})
