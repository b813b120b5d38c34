"""Turns what is known of some entries into one order. Scores are from 0 to 1."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

_MEANING = 0.35  # The rest is wording.
# The best wording counts in full only if it matches this much of the query. Otherwise an entry
# would win by sharing "my" with it.
_GOOD_MATCH = 0.4
# What a match lends to the entry so many places after it.
_LENT = {-2: 0.2, -1: 0.2, 1: 0.3, 2: 0.3}
# A question that matches is seldom the answer, and what follows it often is.
_QUESTION_KEEPS = 0.8
_QUESTION_LENDS = 0.7
_MOST_BORROWED = 0.9

REACH = max(_LENT)


@dataclass(frozen=True, slots=True)
class Evidence:
    wording: float  # BM25.
    similarity: float | None  # None without a vector.
    is_question: bool


class Scale:
    """Puts both measures on one scale, which the first candidates fix."""

    def __init__(self, found: Collection[Evidence], whole: float, nearest: Collection[float]):
        self._best_wording = max(_GOOD_MATCH * whole, *(each.wording for each in found)) or 1.0
        # Models differ in how alike unrelated texts are. The last of the nearest stands for that.
        self._floor = min(nearest, default=0.0)
        self._span = max(nearest, default=0.0) - self._floor or 1.0
        self._best = max(map(self._blend, found)) or 1.0

    def score(self, evidence: Evidence) -> float:
        return min(1.0, self._blend(evidence) / self._best)

    def _blend(self, evidence: Evidence) -> float:
        wording = evidence.wording / self._best_wording
        if evidence.similarity is None:
            return wording
        meaning = max(0.0, evidence.similarity - self._floor) / self._span
        return (1 - _MEANING) * wording + _MEANING * meaning


def in_context(
    found: Mapping[int, Evidence], scale: Scale, neighbours: Iterable[tuple[int, int, int]]
) -> dict[int, float]:
    """`neighbours` are (lender, places after it, borrower).

    What an entry borrows closes part of its gap to the best match, so it never overtakes that.
    """
    borrowed: dict[int, float] = defaultdict(float)
    for lender, places, borrower in neighbours:
        answers = places == 1 and found[lender].is_question
        share = _QUESTION_LENDS if answers else _LENT[places]
        borrowed[borrower] += share * scale.score(found[lender])
    scores = {}
    for key, evidence in found.items():
        own = scale.score(evidence) * (_QUESTION_KEEPS if evidence.is_question else 1)
        scores[key] = own + (1 - own) * min(borrowed[key], _MOST_BORROWED)
    return scores


def reranked(scores: Sequence[float], judged: Sequence[float]) -> list[float]:
    """A reranker reads each entry alone, so the first order, which knows neighbours, keeps half."""
    return [(a + b) / 2 for a, b in zip(_stretched(scores), _stretched(judged), strict=True)]


def _stretched(values: Sequence[float]) -> list[float]:
    low, high = min(values), max(values)
    return [(value - low) / (high - low) if high > low else 1.0 for value in values]
