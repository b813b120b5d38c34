CREATE TABLE memory_service.keys (
    id smallint PRIMARY KEY,
    wrapped bytea NOT NULL
);

CREATE TABLE memory_service.memories (
    id uuid PRIMARY KEY,
    tenant text NOT NULL,
    actor_id text NOT NULL,
    -- Keyed, over the actor and the session or case. It names a scope of the search index.
    scope bytea NOT NULL,
    -- Keyed, over all that a repeat has in common with it.
    content_digest bytea NOT NULL UNIQUE,
    expires_at timestamptz,
    -- What it adds to its actor's holding.
    bytes integer NOT NULL,
    sealed bytea NOT NULL
);
CREATE INDEX memories_by_actor ON memory_service.memories (actor_id, id);
CREATE INDEX memories_by_scope ON memory_service.memories (actor_id, scope);
CREATE INDEX memories_by_expiry ON memory_service.memories (expires_at) WHERE expires_at IS NOT NULL;

-- What each memory was derived from.
CREATE TABLE memory_service.lineage (
    -- Keyed, over the tenant and the source. One with a version also has a row without it.
    source bytea NOT NULL,
    memory_id uuid NOT NULL REFERENCES memory_service.memories ON DELETE CASCADE,
    PRIMARY KEY (source, memory_id)
);
CREATE INDEX lineage_by_memory ON memory_service.lineage (memory_id);

CREATE TABLE memory_service.holdings (
    actor_id text PRIMARY KEY,
    bytes bigint NOT NULL
) WITH (fillfactor = 50);
