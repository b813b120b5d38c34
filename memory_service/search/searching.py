"""One search: candidates by wording and by meaning, then the neighbours of the best."""

import asyncio
import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from backstay.shared.storage.database import Database
from memory_service.search.embedders import Text, Vector
from memory_service.search.entries import QUESTION, Digests
from memory_service.search.ranking import REACH, Evidence, Scale, in_context
from memory_service.search.vectors import Vectors
from memory_service.search.words import Wording, best_worded, weigh

_CANDIDATES = 100  # Of each kind.
_LENDERS = 20

_SIZES = """
SELECT scope, entry_count, term_count FROM memory_service.scopes
WHERE scope = ANY($1) AND entry_count > 0
"""
# Whatever named the keys, an entry of another scope goes no further than this.
_TERMS = """
SELECT key, scope, terms FROM memory_service.entries WHERE key = ANY($1) AND scope = ANY($2)
"""
_NEIGHBOURS = f"""
SELECT lender.key, places, near.key FROM memory_service.entries AS lender, LATERAL (
    (
        SELECT key, row_number() OVER (ORDER BY position, key) AS places
        FROM memory_service.entries
        WHERE group_digest = lender.group_digest AND (position, key) > (lender.position, lender.key)
        ORDER BY position, key LIMIT {REACH}
    ) UNION ALL (
        SELECT key, -row_number() OVER (ORDER BY position DESC, key DESC)
        FROM memory_service.entries
        WHERE group_digest = lender.group_digest AND (position, key) < (lender.position, lender.key)
        ORDER BY position DESC, key DESC LIMIT {REACH}
    )
) AS near WHERE lender.key = ANY($1)
"""


@dataclass(frozen=True)
class Effort:
    """Within these bounds a search is exact."""

    sample: int = 512  # The holders of a term that are counted. More are estimated.
    postings: int = 12_000
    compared: int = 4000  # The largest scope whose vectors are all compared.


class Search:
    def __init__(
        self, database: Database, digests: Digests, vectors: Vectors | None, effort: Effort
    ) -> None:
        self.relevant: set[int] = set()
        self._database = database
        self._digests = digests
        self._vectors = vectors
        self._effort = effort
        self._sizes: dict[bytes, int] = {}
        self._vector: Vector | None = None
        self._nearest: dict[int, float] = {}

    async def run(
        self, scopes: Sequence[str], query: Text, limit: int, *, sensitive: bool
    ) -> dict[int, float]:
        """Scores by key, best first."""
        rows = await self._database.fetch(_SIZES, [*map(self._digests.scope, scopes)])
        if not rows:
            return {}
        self._sizes = {scope: size for scope, size, _ in rows}
        count = max(_CANDIDATES, limit)
        (wording, worded), self._nearest = await asyncio.gather(
            self._by_wording(query.text, sum(row[2] for row in rows), count),
            self._by_meaning(query, count, sensitive),
        )
        found = await self._examine({*worded, *self._nearest}, wording)
        if not found:
            return {}
        scale = Scale(found.values(), wording.whole, self._nearest.values())
        lenders = heapq.nlargest(_LENDERS, found, key=lambda key: (scale.score(found[key]), key))
        neighbours = [(*row,) for row in await self._database.fetch(_NEIGHBOURS, lenders)]
        found |= await self._examine({row[2] for row in neighbours} - found.keys(), wording)
        self.relevant |= {near for lender, _, near in neighbours if lender in self.relevant}
        scores = in_context(found, scale, neighbours)
        best = heapq.nlargest(limit, scores, key=lambda key: (scores[key], key))
        return {key: scores[key] for key in best}

    async def _by_wording(
        self, query: str, term_count: int, count: int
    ) -> tuple[Wording, list[int]]:
        wording = await weigh(
            self._database, self._digests, query, self._sizes, term_count, self._effort.sample
        )
        return wording, await best_worded(self._database, wording, count, self._effort.postings)

    async def _by_meaning(self, query: Text, count: int, sensitive: bool) -> dict[int, float]:
        if self._vectors:
            self._vector = await self._vectors.of_query(query, sensitive=sensitive)
        if not (self._vectors and self._vector):
            return {}
        large = [scope for scope, size in self._sizes.items() if size > self._effort.compared]
        small = [scope for scope in self._sizes if scope not in large]
        return await self._vectors.space.nearest(self._vector, small, large, count)

    async def _examine(self, keys: Collection[int], wording: Wording) -> dict[int, Evidence]:
        if not keys:
            return {}
        rows, similarities = await asyncio.gather(
            self._database.fetch(_TERMS, list(keys), list(self._sizes)), self._compare(list(keys))
        )
        least = self._vectors.min_similarity if self._vectors else 0
        self.relevant.update(
            key
            for key, _, terms in rows
            if similarities.get(key, -2) >= least or not wording.telling.isdisjoint(terms)
        )
        question = {scope: self._digests.term(scope, QUESTION) for scope in self._sizes}
        return {
            key: Evidence(wording.score(terms), similarities.get(key), question[scope] in terms)
            for key, scope, terms in rows
        }

    async def _compare(self, keys: Sequence[int]) -> dict[int, float]:
        unknown = [key for key in keys if key not in self._nearest]
        if self._vectors and self._vector and unknown:
            return self._nearest | await self._vectors.space.similarities(self._vector, unknown)
        return self._nearest
