-- The terms of a session that a page's own loop uses. They never change: to close it is to archive
-- the session.
CREATE TABLE session_store.client_sessions (
    session_id uuid PRIMARY KEY,
    operation_key text NOT NULL,
    origin text NOT NULL,
    tools text[] NOT NULL,
    expires_at timestamptz NOT NULL
);

-- A receipt holds only names and ids, so it is not sealed.
CREATE TABLE session_store.client_receipts (
    session_id uuid NOT NULL,
    id uuid NOT NULL,
    run_id uuid NOT NULL,
    tool_call_id text NOT NULL,
    tool text NOT NULL,
    -- A ClientToolOutcome.
    outcome smallint NOT NULL,
    action text,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (session_id, id),
    UNIQUE (run_id, tool_call_id)
);
