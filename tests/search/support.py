import random

from backstay.local.encoders import default_embedding
from backstay.shared.ids import new_id
from backstay.shared.settings import SearchSettings
from memory_service.search import Entry, Index
from memory_service.search.embedders import Embedder, LocalModel, NotEmbedded
from memory_service.search.encoder import Encoder

ADD = "WITH added AS (SELECT unnest($1::uuid[]) AS id), {index} SELECT"
REMOVE = "WITH removed AS (SELECT unnest($1::uuid[]) AS id), {index} SELECT"
SYNONYMS = {"automobile": "car", "beverage": "tea", "hound": "dog"}


def vector_of(text, model, dimensions):
    """Texts are near if their last words are synonyms. Each model has its own directions."""
    word = text.split()[-1]
    directions = random.Random(f"{model} {SYNONYMS.get(word, word)}")
    return [directions.gauss() for _ in range(dimensions)]


class ScriptedEmbeddings:
    def __init__(self, identity="first", dimensions=16, *, is_private=True):
        self.identity = identity
        self.dimensions = dimensions
        self.is_private = is_private
        self.seen = []

    async def embed(self, texts, *, searching, seconds):
        if any("poison" in each.text for each in texts):
            raise NotEmbedded("Refused.", is_outage=False)
        self.seen += [each.text for each in texts]
        return [vector_of(each.text, self.identity, self.dimensions) for each in texts]


def default_model():
    return LocalModel(Encoder(default_embedding(), "embedding"))


def index_of(storage, model=None, reranker=None):
    return Index(*storage, model and Embedder(model, SearchSettings()), reranker)


async def add(index, *texts, scope="mine", **fields):
    entries = [Entry(new_id(), scope, "default", text, **fields) for text in texts]
    ids = [entry.id for entry in entries]
    await index.add(ADD, ids, entries=entries)
    return ids


async def found(index, query, limit=10, scopes=("mine",), **options):
    hits = await index.search(scopes, query, limit, tenant="default", actor_id="a", **options)
    return [hit.text for hit in hits]


async def rows_in(storage, table):
    return (await storage[0].fetch_row(f"SELECT count(*) FROM memory_service.{table}"))[0]


async def catch_up(storage, index):
    """As if the time for every retry had come."""
    await storage[0].fetch("UPDATE memory_service.unembedded SET due_at = now()")
    await index.catch_up()
