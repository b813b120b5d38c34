"""Puts the parts together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from google.protobuf.descriptor import FileDescriptor

from backstay.internal.memory.v1 import run_memories_pb2
from backstay.memory.v1 import memories_pb2
from backstay.shared import outbox
from backstay.shared.audit import Auditor
from backstay.shared.directory import Directory
from backstay.shared.rpc.channel import Peer, connect
from backstay.shared.settings import MemoryServiceSettings
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.store.forgetting import Forgetting
from backstay.shared.tasks import repeating
from memory_service.memories.erasing import Eraser
from memory_service.memories.reading import Reader
from memory_service.memories.rows import Rows
from memory_service.memories.runs import RunMemoryServicer
from memory_service.memories.servicer import MemoryServicer
from memory_service.memories.writing import Writer
from memory_service.search import Index

# Reads check the expiry themselves, so this is only how long the bytes outlast it.
_SWEEP_SECONDS = 2


class Memories(NamedTuple):
    servicers: dict[FileDescriptor, object]
    erase: outbox.Eraser


@asynccontextmanager
async def open_memories(
    settings: MemoryServiceSettings,
    database: Database,
    keyring: Keyring,
    directory: Directory,
    store: Peer,
    index: Index,
) -> AsyncIterator[Memories]:
    rows = Rows(database, keyring, index, settings.memory_bytes_per_actor)
    forgetting = Forgetting(store)
    eraser = Eraser(rows, forgetting)
    index.owners.append(eraser.sendable)
    async with (
        connect(settings.tool_host_address, settings) as tool_host,
        repeating(eraser.sweep, pause=_SWEEP_SECONDS),
    ):
        reader = Reader(rows, index, directory, forgetting, tool_host)
        parts = rows, reader, Writer(rows, reader, eraser, Auditor(store)), eraser
        servicers = {
            memories_pb2.DESCRIPTOR: MemoryServicer(*parts),
            run_memories_pb2.DESCRIPTOR: RunMemoryServicer(directory, forgetting, *parts),
        }
        yield Memories(servicers, eraser.deliver)
