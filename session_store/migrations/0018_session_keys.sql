-- An owner's own name for a session, as a keyed digest. Archiving or deleting frees the name.
ALTER TABLE session_store.sessions ADD key_digest bytea;
CREATE UNIQUE INDEX sessions_by_key ON session_store.sessions (key_digest)
    WHERE key_digest IS NOT NULL AND state = 'active';
