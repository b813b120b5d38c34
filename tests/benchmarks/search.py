"""How long a search takes through the gateway, and how much of an exact search it finds.

    python -m tests.benchmarks.search [--large 100000] [--scopes 1000] [--queries 200] [--keep DIR]

A memory is two sentences from Python's standard library, so words are as common as in prose. To
load in minutes, rows are written in bulk, and a memory's vector is the mean of its sentences'.
Queries are embedded as ever.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import sysconfig
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg
import numpy as np

from backstay.local.data_dir import load_secrets
from backstay.local.encoders import default_embedding
from backstay.shared.ids import new_id
from backstay.shared.secret_names import ENCRYPTION_KEY
from backstay.shared.settings import SearchSettings
from backstay.shared.storage.setup import open_storage
from memory_service.memories.records import USER_PREFERENCE, Memory, Scope
from memory_service.memories.rows import Rows
from memory_service.search import Entry, Index
from memory_service.search.embedders import Embedder, LocalModel, Text
from memory_service.search.encoder import Encoder
from memory_service.search.entries import Digests
from memory_service.search.searching import Effort
from memory_service.search.space import GRAPH, Space
from tests.support.api import Api, answer
from tests.support.mesh import Mesh
from tests.support.settings import storage_settings

SMALL = 50
EXACT = Effort(sample=10**9, postings=10**9, compared=10**9)
SOURCES = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
PROSE = " ".join(word for file in SOURCES for word in file.read_text().split() if word != "#")
SENTENCES = sorted(set(re.findall(r"[A-Z][a-z]*(?: [a-z,]+){4,20}\.", PROSE)))
COMMON = [word for word, _ in Counter(" ".join(SENTENCES).lower().split()).most_common(40)]

POSTINGS = "ALTER TABLE memory_service.postings"
POSTINGS_KEY = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'postings_pkey'"
ADD = """
WITH added AS (
    INSERT INTO memory_service.memories (id, tenant, actor_id, scope, content_digest, bytes, sealed)
    SELECT id, 'default', $1, $2, uuid_send(id), 0, sealed
    FROM unnest($3::uuid[], $4::bytea[]) AS given (id, sealed)
    RETURNING id
), {index} SELECT
"""


class Corpus:
    def __init__(self, database, keyring, embedder):
        self.index = Index(database, keyring, embedder)
        self.space = Space(database, embedder.space_id)
        self._by_words = Index(database, keyring)
        self._rows = Rows(database, keyring, self._by_words, 0)
        self._digests = Digests(keyring)
        self._embedder = embedder
        self._random = random.Random(1)

    def scope_of(self, actor_id):
        return self._rows.scope_name(actor_id, Scope())

    async def embed_sentences(self):
        vectors = await self._embedder.embed([Text(each, "") for each in SENTENCES], seconds=0)
        await self.space.admit(vectors)
        self._vectors = np.array(vectors)

    async def remember(self, actor_id, count):
        scope = self.scope_of(actor_id)
        for start in range(0, count, 250):
            pairs = [
                self._random.sample(range(len(SENTENCES)), 2)
                for _ in range(min(250, count - start))
            ]
            memories = [
                Memory(
                    id=new_id(),
                    tenant="default",
                    actor_id=actor_id,
                    kind=USER_PREFERENCE,
                    text=f"{SENTENCES[first]} {SENTENCES[second]}",
                    created_at=time.time(),
                )
                for first, second in pairs
            ]
            ids, sealed = [each.id for each in memories], [*map(self._rows._seal, memories)]
            entries = [Entry(each.id, scope, "default", each.text, "all") for each in memories]
            await self._by_words.add(
                ADD, actor_id, bytes.fromhex(scope), ids, sealed, entries=entries
            )
            vectors = self._vectors[np.array(pairs)].sum(axis=1)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            keys = map(self._digests.key, ids)
            await self.space.store(dict(zip(keys, vectors.round(5).tolist(), strict=True)))


@asynccontextmanager
async def open_corpus(mesh):
    key = load_secrets(mesh.data_dir, {})[ENCRYPTION_KEY]
    storage = storage_settings(mesh.info["databaseUrl"], key)
    embedder = Embedder(LocalModel(Encoder(default_embedding(), "embedding")), SearchSettings())
    async with open_storage(storage, "memory_service") as (database, keyring):
        yield Corpus(database, keyring, embedder)


async def load(mesh, sizes):
    connection = await asyncpg.connect(mesh.info["databaseUrl"])
    async with open_corpus(mesh) as corpus:
        await corpus.embed_sentences()
        postings_key = await connection.fetchval(POSTINGS_KEY)
        # An index is built many times faster than it is grown.
        await connection.execute(f"{POSTINGS} DROP CONSTRAINT postings_pkey")
        await connection.execute(corpus.space.sql("DROP INDEX memory_service.graph_{id}"))
        await connection.execute("UPDATE memory_service.spaces SET unqueued_from = NULL")
        for actor_id, size in sizes.items():
            await corpus.remember(actor_id, size)
        await connection.execute("SET maintenance_work_mem = '1GB'")
        await connection.execute(f"{POSTINGS} ADD {postings_key}")
        await connection.execute(corpus.space.sql(GRAPH))
        await connection.execute("VACUUM ANALYZE")  # As autovacuum would within minutes.
        await connection.execute("CHECKPOINT")
    await connection.close()


def queries_of(kind, count):
    choose = random.Random(kind)
    if kind == "common words":
        return [" ".join(choose.sample(COMMON, choose.randint(1, 5))) for _ in range(count)]
    return [" ".join(choose.choice(SENTENCES).split()[1:9]) for _ in range(count)]


async def measure(mesh, name, api, count):
    async with open_corpus(mesh) as corpus:
        corpus.index.effort = EXACT
        for kind in ("phrases", "common words"):
            queries, seconds, found, recalls = queries_of(kind, 10 + count), [], [], []
            for query in queries:
                began = time.perf_counter()
                results = answer(api.post("/api/agent/memories/search", json={"query": query}))
                seconds.append(time.perf_counter() - began)
                found.append({result["memoryId"] for result in results["results"]})
            for query, ids in list(zip(queries, found, strict=True))[:50]:
                scope = corpus.scope_of(api.actor_id)
                exact = await corpus.index.search([scope], query, 10, tenant="", actor_id="")
                recalls.append(statistics.mean(hit.id in ids for hit in exact))
            median, p95 = np.percentile(seconds[10:], [50, 95]) * 1000
            print(
                f"{name}, {kind}: median {median:.1f} ms, p95 {p95:.1f} ms, "
                f"recall at 10 against exact search {statistics.mean(recalls):.3f}"
            )


def fill(mesh, large, scopes):
    """The name, token and id of each actor who is to search."""
    with mesh:
        apis = mesh.admin.new_actor("member"), mesh.admin.new_actor("member")
        sizes = {f"other-{number}": SMALL for number in range(scopes - 1)}
        sizes |= {apis[1].actor_id: SMALL, apis[0].actor_id: large}
        began = time.monotonic()
        asyncio.run(load(mesh, sizes))
        print(f"Loaded {sum(sizes.values()):,} memories in {time.monotonic() - began:.0f} s.")
    name = f"{{:,}} memories in one of {len(sizes):,} scopes"
    return [(name.format(sizes[api.actor_id]), api.token, api.actor_id) for api in apis]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=int, default=100_000)
    parser.add_argument("--scopes", type=int, default=1000)
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="A folder to load once, and then use as it is.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directory = options.keep or Path(temporary)
        directory.mkdir(exist_ok=True)
        unused = {"MODEL_URL": "http://127.0.0.1/unused", "PROBE_DIR": temporary}
        if not (actors := directory / "actors.json").exists():
            # Without a model, or the service would embed what is being loaded.
            mesh = Mesh(directory, BACKSTAY_EMBEDDINGS="false", **unused)
            actors.write_text(json.dumps(fill(mesh, options.large, options.scopes)))
        with Mesh(directory, **unused) as mesh:
            for name, token, actor_id in json.loads(actors.read_text()):
                with Api(mesh.url, token, actor_id) as api:
                    asyncio.run(measure(mesh, name, api, options.queries))


if __name__ == "__main__":
    main()
