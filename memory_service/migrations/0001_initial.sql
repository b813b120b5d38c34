CREATE TABLE memory_service.keys (
    id smallint PRIMARY KEY,
    wrapped bytea NOT NULL
);

CREATE TABLE memory_service.memories (
    id uuid PRIMARY KEY,
    tenant text NOT NULL,
    actor_id text NOT NULL,
    kind text NOT NULL,
    -- Keyed, over the actor, the kind and the text.
    content_digest bytea NOT NULL UNIQUE,
    term_count integer NOT NULL,
    sealed bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX memories_by_actor ON memory_service.memories (actor_id, id) INCLUDE (term_count);

CREATE TABLE memory_service.terms (
    -- Keyed, over the actor and the term, so that one actor's terms say nothing of another's.
    term_digest bytea NOT NULL,
    memory_id uuid NOT NULL REFERENCES memory_service.memories ON DELETE CASCADE,
    occurrences integer NOT NULL,
    PRIMARY KEY (term_digest, memory_id) INCLUDE (occurrences)
);
CREATE INDEX terms_by_memory ON memory_service.terms (memory_id);
