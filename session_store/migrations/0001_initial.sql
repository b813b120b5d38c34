-- Every bytea named `sealed*` is encrypted, and every one named `*_digest` is a keyed hash.
-- The hot tables have no foreign keys: one statement writes them together, and each check would
-- cost a lookup and a row lock.

CREATE TABLE session_store.keys (
    id smallint PRIMARY KEY,
    wrapped bytea NOT NULL
);

CREATE TABLE session_store.releases (
    digest text PRIMARY KEY,
    sealed bytea NOT NULL,
    published_at timestamptz NOT NULL DEFAULT now()
);

-- One row, which every write to the directory locks, so revisions commit in order.
CREATE TABLE session_store.directory (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision bigint NOT NULL DEFAULT 0,
    release_digest text REFERENCES session_store.releases,
    release_revision bigint NOT NULL DEFAULT 0
);
INSERT INTO session_store.directory DEFAULT VALUES;

CREATE TABLE session_store.actors (
    id text PRIMARY KEY,
    tenant text NOT NULL,
    roles text[] NOT NULL,
    token_hash bytea NOT NULL UNIQUE,
    revision bigint NOT NULL UNIQUE
);

-- A process that holds leases. One that leaves deletes its row, and one that crashes lets it lapse.
CREATE TABLE session_store.workers (
    id uuid PRIMARY KEY,
    takes_runs boolean NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE session_store.sessions (
    id uuid PRIMARY KEY,
    -- Rises with every write to the session or its runs, and is what writers compare.
    version bigint NOT NULL,
    last_sequence bigint NOT NULL,
    history_through bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    tenant text NOT NULL,
    actor_id text NOT NULL
) WITH (fillfactor = 80);

CREATE TABLE session_store.runs (
    id uuid PRIMARY KEY,
    session_id uuid NOT NULL,
    tenant text NOT NULL,
    actor_id text NOT NULL,
    operation_key text NOT NULL,
    release_digest text NOT NULL,
    idempotency_digest bytea NOT NULL UNIQUE,
    request_digest bytea NOT NULL,
    timeout_seconds double precision NOT NULL,
    created_at timestamptz NOT NULL,
    traceparent text NOT NULL,
    status text NOT NULL,
    blocked_by uuid,
    -- The clock runs only while the run does: it has a deadline then, and seconds left otherwise.
    deadline timestamptz,
    seconds_left double precision NOT NULL,
    ended_at timestamptz,
    worker_id uuid,
    lease_epoch integer NOT NULL,
    version integer NOT NULL,
    crashes integer NOT NULL,
    first_sequence bigint NOT NULL,
    answer_sequence bigint NOT NULL,
    last_sequence bigint NOT NULL,
    open_work jsonb NOT NULL,
    -- The first event of a run that has not started.
    sealed_start bytea,
    -- The sequence of the last delta that retention removed. Null until it has looked.
    expired_through bigint
); -- With a fillfactor, inserts would leave a page before it is full enough to be pruned.
CREATE INDEX runs_open ON session_store.runs (session_id) WHERE ended_at IS NULL;
CREATE INDEX runs_running ON session_store.runs (deadline) WHERE status = 'running';
CREATE INDEX runs_ready ON session_store.runs (id) WHERE status = 'accepted' AND blocked_by IS NULL;
CREATE INDEX runs_with_deltas ON session_store.runs (ended_at)
    WHERE ended_at IS NOT NULL AND expired_through IS NULL;

CREATE TABLE session_store.events (
    session_id uuid NOT NULL,
    sequence bigint NOT NULL,
    run_id uuid NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    kind text NOT NULL,
    -- Null once erased.
    sealed bytea,
    PRIMARY KEY (session_id, sequence)
);
ALTER TABLE session_store.events ALTER sealed SET STORAGE EXTERNAL;

-- A command whose handler was given leave to start.
CREATE TABLE session_store.commands (
    run_id uuid NOT NULL,
    tool_call_id text NOT NULL,
    worker_id uuid NOT NULL,
    start_id uuid NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    -- Its tool host was lost, and a work item says so.
    reported_lost boolean NOT NULL,
    sealed_call bytea NOT NULL,
    -- Null until the handler has finished.
    sealed_receipt bytea,
    PRIMARY KEY (run_id, tool_call_id)
);
CREATE INDEX commands_unfinished ON session_store.commands (worker_id)
    WHERE sealed_receipt IS NULL AND NOT reported_lost;

CREATE TABLE session_store.work_items (
    id uuid PRIMARY KEY,
    run_id uuid NOT NULL,
    session_id uuid NOT NULL,
    tenant text NOT NULL,
    actor_id text NOT NULL,
    operation_key text NOT NULL,
    tool_call_id text NOT NULL,
    kind text NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    -- Null until it is decided.
    outcome text,
    decided_by text,
    decided_at timestamptz,
    sealed_call bytea NOT NULL,
    sealed_receipt bytea,
    -- Copies from the call, by which lists are searched.
    roles jsonb NOT NULL,
    allow_self boolean NOT NULL
);
CREATE INDEX work_items_by_run ON session_store.work_items (run_id);
CREATE INDEX work_items_undecided ON session_store.work_items (tenant, id) WHERE outcome IS NULL;
CREATE INDEX work_items_expiring ON session_store.work_items (expires_at) WHERE outcome IS NULL;
