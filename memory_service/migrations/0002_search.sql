-- pgvector 0.8 is the first that searches on through a graph until a filter is satisfied.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') THEN
        RAISE 'This PostgreSQL lacks pgvector. Install version 0.8 or later on its server.';
    END IF;
    CREATE EXTENSION IF NOT EXISTS vector;
    IF (SELECT string_to_array(extversion, '.')::int[] < '{0,8}' FROM pg_extension
        WHERE extname = 'vector') THEN
        RAISE 'pgvector is older than 0.8. Install a newer one, and run ALTER EXTENSION vector UPDATE.';
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE 'This user may not add pgvector. As a superuser, run CREATE EXTENSION vector in its database.';
END $$;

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
    sealed bytea NOT NULL,
    sensitive boolean NOT NULL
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

-- One embedding model's vectors. They are in a table `vectors_<id>`, made along with this row.
CREATE TABLE memory_service.spaces (
    id text PRIMARY KEY,
    dimensions integer NOT NULL,
    -- Of the entries that are older than the space, those from this key on are not yet queued.
    unqueued_from bigint,
    used_at timestamptz NOT NULL DEFAULT now()
);

-- The entries that a space lacks.
CREATE TABLE memory_service.unembedded (
    space text NOT NULL,
    key bigint NOT NULL,
    due_at timestamptz NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    PRIMARY KEY (space, key)
);
-- Partial in name only, so that a statement that goes by the key cannot choose it.
CREATE INDEX unembedded_when_due ON memory_service.unembedded (space, due_at) WHERE attempts >= 0;
