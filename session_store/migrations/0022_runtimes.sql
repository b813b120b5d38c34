-- A worker claims only the runs of its own runtime, and each runtime has its own queue.
ALTER TABLE session_store.workers ADD runtime text NOT NULL DEFAULT 'agent';
ALTER TABLE session_store.runs ADD runtime text NOT NULL DEFAULT 'agent';
DROP INDEX session_store.runs_ready;
CREATE INDEX runs_ready ON session_store.runs (runtime, id)
    WHERE status = 'accepted' AND blocked_by IS NULL;

ALTER TABLE session_store.attempts
    ADD pages bigint, ADD audio_seconds double precision, ADD characters bigint;
ALTER TABLE session_store.daily_usage
    ADD pages bigint, ADD audio_seconds double precision, ADD characters bigint;
