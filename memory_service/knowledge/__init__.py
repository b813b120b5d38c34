"""Knowledge bases: documents, their ingestion into the index, and their search."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from backstay.shared.directory import Directory
from backstay.shared.rpc.channel import Peer
from backstay.shared.storage.database import Database
from backstay.shared.storage.keyring import Keyring
from backstay.shared.store.commits import CommitStream
from backstay.shared.store.forgetting import Forgetting
from memory_service.knowledge.catalog import Catalog
from memory_service.knowledge.erasure import Erasure
from memory_service.knowledge.ingestion import Ingestion
from memory_service.knowledge.jobs import Jobs
from memory_service.knowledge.retrieval import Retrieval
from memory_service.knowledge.scans import Scans
from memory_service.knowledge.sending import sendable_passages
from memory_service.knowledge.servicer import KnowledgeServicer
from memory_service.search import Index


@asynccontextmanager
async def open_knowledge(
    database: Database,
    keyring: Keyring,
    directory: Directory,
    store: Peer,
    index: Index,
    *,
    reads_scans: bool,
) -> AsyncIterator[KnowledgeServicer]:
    commits = CommitStream(store)
    scans = Scans(store, commits, directory, installed=reads_scans)
    erasure = Erasure(database, keyring, index, store, scans)
    ingestion = Ingestion(database, keyring, directory, index, store, erasure, scans)
    retrieval = Retrieval(database, keyring, directory, index, store)
    jobs = Jobs(database, keyring, ingestion.ingest, erasure.erase_version)
    index.owners.append(partial(sendable_passages, database, keyring, directory, Forgetting(store)))
    async with commits.running(), jobs.running():
        yield KnowledgeServicer(
            directory, store, Catalog(database, keyring), jobs, erasure, retrieval
        )
