"""Readies a service's schema, at its start and for `backstay migrate`."""

import asyncio
import sys

import asyncpg

from backstay.errors import BackstayError
from backstay.shared.settings import CannotStart, StorageSettings, read_settings
from backstay.shared.storage.database import one_connection
from backstay.shared.storage.keyring import Keyring, load_keyring
from backstay.shared.storage.migrations import migrate

SCHEMAS = ("session_store", "memory_service")


async def prepare_schema(settings: StorageSettings, schema: str) -> Keyring:
    async with one_connection(settings.database_url.get_secret_value()) as connection:
        try:
            async with connection.transaction():
                await migrate(connection, schema)
                secret = settings.encryption_key.get_secret_value()
                return await load_keyring(connection, schema, secret)
        except asyncpg.InsufficientPrivilegeError as error:
            raise CannotStart(f"The user in DATABASE_URL cannot migrate: {error}") from None


def prepare_all_schemas() -> None:
    try:
        settings = read_settings(StorageSettings)
        for schema in SCHEMAS:
            asyncio.run(prepare_schema(settings, schema))
            print(f"{schema} is up to date.")
    except CannotStart as problem:
        sys.exit(str(problem))
    except BackstayError as problem:
        sys.exit(problem.message)
