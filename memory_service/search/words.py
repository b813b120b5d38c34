"""BM25 over keyed terms, at a cost that common words and large scopes do not raise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from backstay.shared.storage.database import Database
from memory_service.search.entries import Digests
from memory_service.search.terms import FUNCTION_TERMS, terms_of

_K1 = 1.2
_B = 0.4  # Below the usual 0.75: of short texts, the longer tends to say more.
_FUNCTION_WEIGHT = 0.1
_MOST_WORDS = 128
_NEGLIGIBLE = 0.05  # Of the weightiest term.

# Keys are spread evenly, so the last key of a sample tells what share of the holders it is.
_HOLDERS = """
SELECT term, found, last FROM unnest($1::bigint[]) AS wanted (term), LATERAL (
    SELECT count(*) AS found, max(key) AS last FROM (
        SELECT key FROM memory_service.postings WHERE term = wanted.term ORDER BY key LIMIT $2
    ) AS sample
) AS counted WHERE found > 0
"""
_BEST = f"""
SELECT key FROM unnest($1::bigint[], $2::float8[], $3::bigint[]) AS wanted (term, weight, up_to),
LATERAL (
    SELECT key, occurrences, entry_length FROM memory_service.postings
    WHERE term = wanted.term AND key <= up_to OFFSET 0
) AS posting
GROUP BY key
ORDER BY sum(
    weight * occurrences / (occurrences + {_K1 * (1 - _B)}::float8 + $4::float8 * entry_length)
) DESC
LIMIT $5
"""
_KEYS = 2**64
_LAST_KEY = 2**63 - 1


@dataclass(frozen=True)
class Wording:
    """A query, as it weighs in some scopes."""

    weights: Mapping[int, float]  # By term, of those that some entry holds.
    holders: Mapping[int, float]
    telling: frozenset[int]  # The terms that are no function words.
    length_cost: float
    whole: float  # The score of a usual entry that had every word once.

    def score(self, terms: Sequence[int]) -> float:
        damping = _K1 * (1 - _B) + self.length_cost * len(terms)
        score = 0.0
        for term in sorted(self.weights.keys() & terms):
            times = terms.count(term)
            score += self.weights[term] * times / (times + damping)
        return score


async def weigh(
    database: Database,
    digests: Digests,
    query: str,
    sizes: Mapping[bytes, int],
    term_count: int,
    sample: int,
) -> Wording:
    words = sorted(terms_of(query), key=FUNCTION_TERMS.__contains__)[:_MOST_WORDS]
    word_of = {digests.term(scope, word): word for scope in sizes for word in words}
    holders = {
        term: found if found < sample else max(found, (found - 1) * _KEYS / (last + _KEYS // 2))
        for term, found, last in await database.fetch(_HOLDERS, list(word_of), sample)
    }
    size, holders_of_word = sum(sizes.values()), dict.fromkeys(words, 0.0)
    for term, count in holders.items():
        holders_of_word[word_of[term]] += count
    weights = {
        word: math.log((size + 1) / (min(count, size) + 0.5))
        * (_FUNCTION_WEIGHT if word in FUNCTION_TERMS else 1)
        for word, count in holders_of_word.items()
    }
    return Wording(
        {term: weights[word_of[term]] for term in holders},
        holders,
        frozenset(term for term in holders if word_of[term] not in FUNCTION_TERMS),
        length_cost=_K1 * _B * size / max(term_count, 1),
        whole=sum(weights.values()) / (1 + _K1),
    )


async def best_worded(database: Database, wording: Wording, limit: int, postings: int) -> list[int]:
    """Keys, from about `postings` postings at most.

    The weightiest terms are read in full. The others are read over one range of keys, in which
    the entries that hold several of them still stand out.
    """
    terms = sorted(wording.weights, key=lambda term: -wording.weights[term])
    if not terms:
        return []
    whole, left = 0, float(postings)
    while whole < len(terms) and wording.holders[terms[whole]] <= left:
        left -= wording.holders[terms[whole]]
        whole += 1
    reach = [_LAST_KEY] * whole
    least = _NEGLIGIBLE * wording.weights[terms[0]]
    if rest := [term for term in terms[whole:] if wording.weights[term] >= least]:
        share = left / sum(wording.holders[term] for term in rest)
        reach += [min(_LAST_KEY, int(share * _KEYS) - _KEYS // 2)] * len(rest)
    terms = terms[:whole] + rest
    weights = [wording.weights[term] for term in terms]
    rows = await database.fetch(_BEST, terms, weights, reach, wording.length_cost, limit)
    return [row[0] for row in rows]
