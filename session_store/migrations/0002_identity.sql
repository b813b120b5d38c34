ALTER TABLE session_store.actors
    ADD scopes text[] NOT NULL DEFAULT '{}',
    ADD disabled boolean NOT NULL DEFAULT false,
    ADD oidc_subject text UNIQUE;

-- A revoked key's row is deleted. Every change here raises its actor's revision.
CREATE TABLE session_store.api_keys (
    token_hash bytea PRIMARY KEY,
    actor_id text NOT NULL REFERENCES session_store.actors,
    id uuid NOT NULL,
    name text NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    UNIQUE (actor_id, id)
);
-- The nil id is that of the key that BACKSTAY_ADMIN_TOKEN sets.
INSERT INTO session_store.api_keys
SELECT
    token_hash,
    id,
    CASE id WHEN 'admin' THEN '00000000-0000-0000-0000-000000000000' ELSE gen_random_uuid() END,
    CASE id WHEN 'admin' THEN 'BACKSTAY_ADMIN_TOKEN' ELSE '' END,
    now()
FROM session_store.actors;
ALTER TABLE session_store.actors DROP token_hash;

-- A tenant's state, roles, features and entitlements. The row `*` has the switches for all.
CREATE TABLE session_store.tenants (
    id text PRIMARY KEY,
    record jsonb NOT NULL,
    revision bigint NOT NULL UNIQUE
);
