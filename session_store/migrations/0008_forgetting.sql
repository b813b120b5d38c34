ALTER TABLE session_store.tenants ADD invalidated_at bigint NOT NULL DEFAULT 0;
ALTER TABLE session_store.actors ADD erased boolean NOT NULL DEFAULT false;

-- Tombstones. Only a revocation's is ever removed.
CREATE TABLE session_store.invalidations (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    tenant text NOT NULL,
    kind text NOT NULL,
    source_id text NOT NULL,
    -- These two are empty to cover all.
    version text NOT NULL,
    actor_id text NOT NULL,
    reason text NOT NULL,
    -- The invalidation that began the chain, if this one is for something derived.
    root_id uuid,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant, kind, source_id, version, actor_id, reason)
);

-- The outbox. A delivery's row goes when it is acknowledged.
CREATE TABLE session_store.deliveries (
    invalidation_id uuid NOT NULL REFERENCES session_store.invalidations ON DELETE CASCADE,
    consumer text NOT NULL,
    root_id uuid NOT NULL,
    tenant text NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- A claim moves it on, which is both the lease and the pause before a retry.
    due_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (invalidation_id, consumer)
);
CREATE INDEX deliveries_due ON session_store.deliveries (consumer, due_at);
CREATE INDEX deliveries_by_root ON session_store.deliveries (root_id);

-- A source in an event, and each thing that it was derived from.
CREATE TABLE session_store.uses (
    session_id uuid NOT NULL,
    sequence bigint NOT NULL,
    place integer NOT NULL,
    run_id uuid NOT NULL,
    -- The first sequence of that run.
    since bigint NOT NULL,
    tenant text NOT NULL,
    actor_id text NOT NULL,
    operation_key text NOT NULL,
    kind text NOT NULL,
    source_id text NOT NULL,
    version text NOT NULL,
    reason text NOT NULL,
    -- Something made from it was shown, and not the source itself.
    indirect boolean NOT NULL,
    -- Separated by spaces.
    permissions text NOT NULL,
    scopes text NOT NULL,
    expires_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- Its text has been erased from the event.
    erased boolean NOT NULL DEFAULT false,
    -- Each use is looked at once after its commit, which a delivery may have just missed, and
    -- again when it expires.
    review_at timestamptz DEFAULT now(),
    -- That look found an earlier use, which is withheld only if this one is, and says all it says.
    repeated boolean NOT NULL DEFAULT false,
    PRIMARY KEY (session_id, sequence, place)
);
CREATE INDEX first_uses ON session_store.uses (session_id, source_id) WHERE NOT repeated;
CREATE INDEX uses_by_source ON session_store.uses (tenant, kind, source_id, run_id);
CREATE INDEX uses_to_review ON session_store.uses (review_at) WHERE review_at IS NOT NULL;

-- Each SourcesWithheld event, so that no log is read to learn which uses still count.
CREATE TABLE session_store.withholdings (
    session_id uuid NOT NULL,
    sequence bigint NOT NULL,
    from_sequence bigint NOT NULL,
    PRIMARY KEY (session_id, sequence)
);

-- What an artifact that a run wrote was made from.
CREATE TABLE session_store.artifact_sources (
    artifact_id uuid NOT NULL REFERENCES session_store.artifacts ON DELETE CASCADE,
    tenant text NOT NULL,
    kind text NOT NULL,
    source_id text NOT NULL,
    version text NOT NULL,
    PRIMARY KEY (artifact_id, kind, source_id, version)
);
CREATE INDEX artifacts_by_source ON session_store.artifact_sources (tenant, kind, source_id);
