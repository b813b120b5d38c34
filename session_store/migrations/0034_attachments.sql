-- Set on an attachment, which lasts only while a session has it: when to look whether one does.
ALTER TABLE session_store.artifacts ADD review_at timestamptz;
CREATE INDEX artifacts_to_review ON session_store.artifacts (review_at)
WHERE review_at IS NOT NULL AND sealed IS NOT NULL;

-- Written before a run is admitted, so the session may never come to exist.
CREATE TABLE session_store.attachments (
    artifact_id uuid NOT NULL REFERENCES session_store.artifacts ON DELETE CASCADE,
    session_id uuid NOT NULL,
    PRIMARY KEY (artifact_id, session_id)
);
CREATE INDEX attachments_by_session ON session_store.attachments (session_id);
