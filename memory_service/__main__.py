import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from backstay.internal.memory.v1 import run_knowledge_pb2
from backstay.memory.v1 import knowledge_pb2
from backstay.shared.directory import Directory, RemoteDirectory
from backstay.shared.process import run_service
from backstay.shared.refusals import Refusals
from backstay.shared.rpc.channel import connect
from backstay.shared.rpc.server import serve_grpc
from backstay.shared.settings import MemoryServiceSettings
from backstay.shared.storage.setup import open_storage
from memory_service.deliveries import delivering
from memory_service.knowledge import open_knowledge
from memory_service.memories.assembly import open_memories
from memory_service.search import open_index


@asynccontextmanager
async def serving(settings: MemoryServiceSettings) -> AsyncIterator[None]:
    async with (
        open_storage(settings, "memory_service") as (database, keyring),
        connect(settings.session_store_address, settings) as store,
        AsyncExitStack() as parts,
    ):
        directory = Directory(RemoteDirectory(store))
        index = await parts.enter_async_context(open_index(settings, database, keyring, store))

        async def probe() -> None:
            await directory.refresh()
            await database.fetch("SELECT")

        memories = await parts.enter_async_context(
            open_memories(settings, database, keyring, directory, store, index)
        )
        reads_scans = bool(settings.document_service_address)
        knowledge = await parts.enter_async_context(
            open_knowledge(database, keyring, directory, store, index, reads_scans=reads_scans)
        )
        servicers = {
            **memories.servicers,
            knowledge_pb2.DESCRIPTOR: knowledge,
            run_knowledge_pb2.DESCRIPTOR: knowledge.retrieval,
        }
        await parts.enter_async_context(index.catching_up())
        await parts.enter_async_context(
            delivering(store, erasers=[memories.erase, knowledge.erasure.deliver])
        )
        async with serve_grpc(
            settings,
            directory,
            servicers,
            grace_seconds=settings.drain_seconds,
            probe=probe,
            on_refusal=Refusals(store, directory).record,
        ):
            yield


sys.exit(run_service("memory-service", MemoryServiceSettings, serving))
