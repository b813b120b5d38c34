"""Readies a service's schema: at its start, and for `backstay migrate` and `rotate-key`."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from backstay.errors import BackstayError
from backstay.shared.secret_names import (
    DATABASE_URL,
    DIRECT_DATABASE_URL,
    ENCRYPTION_KEY,
    PREVIOUS_ENCRYPTION_KEY,
)
from backstay.shared.setting_types import Secret
from backstay.shared.settings import CannotStart, StorageSettings, read_settings
from backstay.shared.storage.connections import one_connection
from backstay.shared.storage.database import Database, open_database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.storage.migrations import is_set_up, lock_schema, migrate
from backstay.shared.storage.pooler import require_direct
from backstay.shared.storage.stored_keys import POLL_SECONDS, StoredKeys
from backstay.shared.tasks import repeating

SCHEMAS = ("session_store", "memory_service")
SAME_KEYS = f"{ENCRYPTION_KEY} is the same as {PREVIOUS_ENCRYPTION_KEY}. Make it a new key."


@asynccontextmanager
async def open_storage(
    settings: StorageSettings, schema: str, direct_url: Secret | None = None
) -> AsyncIterator[tuple[Database, Keyring]]:
    """A service's migrated database, and a keyring that keeps up with rotations."""
    url, direct = settings.database_url.get_secret_value(), None
    if direct_url:
        direct = direct_url.get_secret_value()
        await _check_direct(direct)
    keys = _stored_keys(settings, schema)
    keyring = await _prepare(url, schema, keys)
    async with open_database(url, schema.replace("_", "-"), direct) as database:

        async def poll_keys() -> None:
            await keys.poll(database, keyring)

        async with repeating(poll_keys, pause=POLL_SECONDS):
            yield database, keyring


async def _check_direct(url: str) -> None:
    try:
        async with one_connection(url, DIRECT_DATABASE_URL, patience=0) as connection:
            await require_direct(connection)
    except BackstayError:
        pass  # Notices only save time, so an outage here holds no start up. The listener logs it.


def _stored_keys(settings: StorageSettings, schema: str) -> StoredKeys:
    return StoredKeys(schema, settings.encryption_key, settings.previous_encryption_key)


async def _prepare(url: str, schema: str, keys: StoredKeys) -> Keyring:
    async with one_connection(url) as connection, connection.transaction():
        await migrate(connection, schema)
        return await keys.load(connection)


async def migrate_all(settings: StorageSettings) -> None:
    for schema in SCHEMAS:
        await _prepare(
            settings.database_url.get_secret_value(), schema, _stored_keys(settings, schema)
        )
        print(f"{schema} is up to date.")


async def rotate_all(settings: StorageSettings) -> None:
    """In one transaction, so that an interrupted rotation leaves nothing half done."""
    previous = settings.previous_encryption_key
    if previous and previous.get_secret_value() == settings.encryption_key.get_secret_value():
        raise CannotStart(SAME_KEYS)
    added = {}
    url = settings.database_url.get_secret_value()
    async with one_connection(url) as connection, connection.transaction():
        for schema in SCHEMAS:
            await lock_schema(connection, schema)
            if await is_set_up(connection, schema):
                added[schema] = await _stored_keys(settings, schema).rotate(connection)
    if not added:
        raise CannotStart(f"The database at {DATABASE_URL} holds nothing of Backstay's.")
    for schema, key_id in added.items():
        if key_id is None:
            print(f"{schema}: every key is already under {ENCRYPTION_KEY}, so nothing changed.")
        else:
            print(f"{schema}: every key is now under {ENCRYPTION_KEY}. Data key {key_id} is new.")
    if settings.previous_encryption_key:
        print(f"Remove {PREVIOUS_ENCRYPTION_KEY}, but keep a copy for the backups made before now.")


def run_command(command: Callable[[StorageSettings], Coroutine[Any, Any, None]]) -> None:
    try:
        asyncio.run(command(read_settings(StorageSettings)))
    except CannotStart as problem:
        sys.exit(str(problem))
    except BackstayError as problem:
        sys.exit(problem.message)


def prepare_all_schemas() -> None:
    run_command(migrate_all)
