-- A row is there before an artifact's first byte and after its last, so no stored part is ever lost
-- track of. It is an upload, then an artifact, then discarded.
CREATE TABLE session_store.artifacts (
    id uuid PRIMARY KEY,
    tenant text NOT NULL,
    actor_id text NOT NULL,
    -- Its name, type, size and digest. Null unless it is an artifact.
    sealed bytea,
    discarded boolean NOT NULL DEFAULT false,
    -- When its parts and this row go. Null while it is an artifact.
    remove_at timestamptz
);
CREATE INDEX artifacts_by_owner ON session_store.artifacts (actor_id, id) WHERE sealed IS NOT NULL;
CREATE INDEX artifacts_to_remove ON session_store.artifacts (remove_at) WHERE remove_at IS NOT NULL;
