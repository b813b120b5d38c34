-- That of the first to expire of the sources that it was made from.
ALTER TABLE session_store.artifacts ADD expires_at timestamptz;
CREATE INDEX artifacts_to_expire ON session_store.artifacts (expires_at)
WHERE expires_at IS NOT NULL AND sealed IS NOT NULL;
