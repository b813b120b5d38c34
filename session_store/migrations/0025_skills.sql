-- Uploaded skills. A row is a draft until it is published, and never changes after that.
CREATE TABLE session_store.skills (
    tenant text NOT NULL,
    id uuid NOT NULL,
    -- A keyed digest of its name and version.
    label bytea NOT NULL,
    sealed_card bytea NOT NULL,
    sealed_package bytea NOT NULL,
    -- Null once it is published.
    expires_at timestamptz,
    PRIMARY KEY (tenant, id)
);
CREATE UNIQUE INDEX skills_by_label ON session_store.skills (label) WHERE expires_at IS NULL;
CREATE INDEX skills_to_remove ON session_store.skills (expires_at) WHERE expires_at IS NOT NULL;
