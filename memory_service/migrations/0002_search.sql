-- What BM25 needs to know of a scope. Scopes, groups and terms are all keyed digests.
CREATE TABLE memory_service.scopes (
    scope bytea PRIMARY KEY,
    entry_count bigint NOT NULL,
    term_count bigint NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE memory_service.entries (
    -- A digest of the id. Keys are spread evenly, so a range of them is a fair sample.
    key bigint PRIMARY KEY,
    id uuid NOT NULL UNIQUE,
    tenant text NOT NULL,
    scope bytea NOT NULL,
    group_digest bigint,
    position bigint NOT NULL,
    -- Sorted, with repeats. Keyed over the scope too, so one scope's say nothing of another's.
    terms bigint[] NOT NULL,
    sealed bytea NOT NULL
);
CREATE INDEX entries_in_order ON memory_service.entries (group_digest, position, key)
    WHERE group_digest IS NOT NULL;

-- Read from its index alone, which takes frequent vacuums.
CREATE TABLE memory_service.postings (
    term bigint NOT NULL,
    key bigint NOT NULL,
    occurrences integer NOT NULL,
    entry_length integer NOT NULL,
    PRIMARY KEY (term, key) INCLUDE (occurrences, entry_length)
) WITH (autovacuum_vacuum_insert_scale_factor = 0.02, autovacuum_vacuum_scale_factor = 0.02);
