-- The release that a tool host last made current. An admin may have chosen another since.
ALTER TABLE session_store.directory ADD published_digest text;
UPDATE session_store.directory SET published_digest = release_digest;

-- What each rollout has published, so that a replica that restarts is told from a deploy.
CREATE TABLE session_store.rollouts (
    rollout text NOT NULL,
    release_digest text NOT NULL,
    PRIMARY KEY (rollout, release_digest)
);
INSERT INTO session_store.rollouts SELECT '', digest FROM session_store.releases;

CREATE INDEX releases_by_age ON session_store.releases (published_at, digest);

-- Each tool host's last report, which counts while its worker is alive.
CREATE TABLE session_store.tool_hosts (
    worker_id uuid PRIMARY KEY,
    sealed bytea NOT NULL
);

-- Empty for a session that follows the current release.
ALTER TABLE session_store.sessions ADD release_digest text NOT NULL DEFAULT '';
