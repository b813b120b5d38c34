"""The store's own end of its outbox."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from backstay.shared.outbox import PAUSE_SECONDS, Eraser, consuming
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.tasks import repeating
from session_store.forgetting import outbox
from session_store.forgetting.copies import Copies
from session_store.forgetting.tombstones import STORE


@asynccontextmanager
async def delivering(
    database: Database, keyring: Keyring, erasers: Sequence[Eraser]
) -> AsyncIterator[None]:
    copies = Copies(database, keyring)
    async with (
        consuming(partial(outbox.claim, database, STORE), [copies.erase, *erasers]),
        repeating(copies.review, pause=2 * PAUSE_SECONDS),
        repeating(lambda: outbox.measure(database), pause=5),
    ):
        yield
