"""The index's part of an owner's statement."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from backstay.shared.storage.keyring import Keyring
from memory_service.search.entries import QUESTION, SEALED_PLACE, Digests, Entry
from memory_service.search.terms import terms_of

_COLUMNS = 9
_QUESTION_MARKS = ("?", "？", "؟")

# Arrays of arrays must be rectangular, so each entry's terms travel as an array's text.
_ADD = """
new_entries AS (
    INSERT INTO memory_service.entries
    SELECT key, id, tenant, scope, group_digest,
        coalesce(position, (extract(epoch FROM now()) * 1e6)::bigint + place),
        terms::bigint[], sealed, sensitive
    FROM unnest(
        ${}::bigint[], ${}::uuid[], ${}::text[], ${}::bytea[],
        ${}::bigint[], ${}::bigint[], ${}::text[], ${}::bytea[], ${}::boolean[]
    ) WITH ORDINALITY
        AS given (key, id, tenant, scope, group_digest, position, terms, sealed, sensitive, place)
    WHERE id IN (SELECT id FROM added)
    ON CONFLICT DO NOTHING
    RETURNING key, scope, terms
), new_postings AS (
    INSERT INTO memory_service.postings
    SELECT term, key, occurrences, cardinality(terms)
    FROM new_entries, LATERAL (
        SELECT term, count(*) AS occurrences FROM unnest(terms) AS term GROUP BY term
    ) AS counted
), new_unembedded AS (
    -- The writer is about to embed them with its own model, and is given time for that.
    INSERT INTO memory_service.unembedded
    SELECT space, key, now() + CASE WHEN space = ${} THEN interval '15 s' ELSE '0' END
    FROM new_entries, (SELECT id AS space FROM memory_service.spaces WHERE id > '') AS spaces
    ON CONFLICT DO NOTHING
)"""
_REMOVE = """
old_entries AS (
    DELETE FROM memory_service.entries WHERE id = ANY(ARRAY(SELECT id FROM removed))
    RETURNING key, scope, terms
), old_postings AS (
    DELETE FROM memory_service.postings WHERE ctid = ANY(ARRAY(
        SELECT posting.ctid FROM old_entries, LATERAL (
            SELECT ctid FROM memory_service.postings
            WHERE term = ANY(terms) AND key = old_entries.key OFFSET 0
        ) AS posting
    ))
)"""
_GAINED = "SELECT scope, 1 AS entries, cardinality(terms) AS terms FROM new_entries"
_LOST = "SELECT scope, -1 AS entries, -cardinality(terms) AS terms FROM old_entries"
# In order, so that two statements cannot each hold a scope that the other needs.
_COUNT = """
counted_scopes AS (
    INSERT INTO memory_service.scopes AS stored
    SELECT scope, sum(entries), sum(terms) FROM ({}) AS changes GROUP BY scope ORDER BY scope
    ON CONFLICT (scope) DO UPDATE SET
        entry_count = stored.entry_count + excluded.entry_count,
        term_count = stored.term_count + excluded.term_count
)"""


@cache
def completed(sql: str, argument_count: int, *, adds: bool) -> str:
    """Its arguments are the owner's, and if it adds, `columns_of` and the writer's space."""
    numbers = range(argument_count + 1, argument_count + _COLUMNS + 2)
    change, counted = (_ADD.format(*numbers), _GAINED) if adds else (_REMOVE, _LOST)
    return sql.replace("{index}", f"{change},{_COUNT.format(counted)}")


def columns_of(entries: Sequence[Entry], keyring: Keyring) -> list[Sequence[Any]]:
    digests, rows = Digests(keyring), []
    for entry in entries:
        scope = digests.scope(entry.scope)
        words = terms_of(entry.text)
        if entry.text.rstrip().endswith(_QUESTION_MARKS):
            words[QUESTION] = 1
        terms = sorted(digests.term(scope, word) for word in words.elements())
        rows.append(
            (
                digests.key(entry.id),
                entry.id,
                entry.tenant,
                scope,
                None if entry.group is None else digests.group(scope, entry.group),
                entry.position,
                "{" + ",".join(map(str, terms)) + "}",
                keyring.seal(entry.text.encode(), entry.id, SEALED_PLACE),
                entry.sensitive,
            )
        )
    return [[row[column] for row in rows] for column in range(_COLUMNS)]
