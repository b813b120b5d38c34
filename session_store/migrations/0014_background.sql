-- Each schedule's last firing. The release declares the rest.
CREATE TABLE session_store.schedules (
    name text PRIMARY KEY,
    timing text NOT NULL DEFAULT '',
    since timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz,
    outcome text,
    -- The newest run that it has set out to admit. Every replica admits it under this id.
    run_id uuid,
    -- That run was an earlier instant's, and still open when this one was taken.
    overlaps_last boolean NOT NULL DEFAULT false,
    error_code text,
    error_message text
);

-- What webhooks are owed. A body holds only names, ids and codes, so it is not sealed.
CREATE TABLE session_store.webhook_deliveries (
    id uuid PRIMARY KEY,
    consumer text NOT NULL,
    tenant text NOT NULL,
    type text NOT NULL,
    run_id uuid NOT NULL,
    body text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL DEFAULT now(),
    attempts integer NOT NULL DEFAULT 0,
    failure text
);
CREATE INDEX webhook_deliveries_due ON session_store.webhook_deliveries (consumer, tenant, due_at);
CREATE INDEX webhook_deliveries_by_age ON session_store.webhook_deliveries (created_at);
