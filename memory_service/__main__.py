import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from backstay.memory.v1 import memories_pb2
from backstay.shared.directory import Directory, RemoteDirectory
from backstay.shared.process import run_service
from backstay.shared.rpc.channel import connect
from backstay.shared.rpc.server import serve_grpc
from backstay.shared.settings import MemoryServiceSettings
from backstay.shared.storage.setup import open_storage
from memory_service.memories import MemoryServicer


@asynccontextmanager
async def serving(settings: MemoryServiceSettings) -> AsyncIterator[None]:
    async with (
        open_storage(settings, "memory_service") as (database, keyring),
        connect(settings.session_store_address, settings) as store,
    ):
        directory = Directory(RemoteDirectory(store))

        async def probe() -> None:
            await directory.refresh()
            await database.fetch("SELECT")

        servicers = {memories_pb2.DESCRIPTOR: MemoryServicer(database, keyring)}
        async with serve_grpc(
            settings, directory, servicers, grace_seconds=settings.drain_seconds, probe=probe
        ):
            yield


sys.exit(run_service("memory-service", MemoryServiceSettings, serving))
