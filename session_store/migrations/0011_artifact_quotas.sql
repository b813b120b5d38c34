-- What each artifact counts for, and the sum for each actor. One statement changes both.
ALTER TABLE session_store.artifacts ADD charged_bytes bigint NOT NULL DEFAULT 0;

CREATE TABLE session_store.artifact_totals (
    actor_id text PRIMARY KEY,
    charged_bytes bigint NOT NULL
);
