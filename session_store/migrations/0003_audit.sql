-- Columns are in the order that needs no padding, and what is absent is empty where it can be,
-- since one null would cost a row eight bytes.
CREATE TABLE session_store.audit (
    position bigint NOT NULL,
    at timestamptz NOT NULL,
    run_id uuid,
    redactions integer NOT NULL,
    repeats smallint NOT NULL,
    chain smallint NOT NULL,
    tenant text NOT NULL,
    actor_id text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    code text NOT NULL,
    facts text NOT NULL,
    digest bytea NOT NULL,
    -- On the first record of a write that may be sent again.
    write_id bytea NOT NULL,
    -- Keyed, over every other column and the link of the record before.
    link bytea NOT NULL,
    PRIMARY KEY (chain, position) WITH (fillfactor = 100)
);
CREATE INDEX audit_by_time ON session_store.audit (tenant, at) WITH (fillfactor = 100);
CREATE UNIQUE INDEX audit_written_once ON session_store.audit (write_id) WHERE write_id <> '';

CREATE FUNCTION session_store.refuse_to_alter_audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'The audit log is append-only.' USING ERRCODE = 'insufficient_privilege';
END
$$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON session_store.audit
    FOR EACH STATEMENT EXECUTE FUNCTION session_store.refuse_to_alter_audit();
ALTER TABLE session_store.audit ENABLE ALWAYS TRIGGER append_only;

-- Totals by the hour, which are added up behind the log so that no commit waits for their rows.
CREATE TABLE session_store.audit_totals (
    tenant text NOT NULL,
    hour timestamptz NOT NULL,
    action text NOT NULL,
    allowed bigint NOT NULL,
    redacted bigint NOT NULL,
    refused bigint NOT NULL,
    PRIMARY KEY (tenant, hour, action)
);

CREATE TABLE session_store.audit_chains (
    chain smallint PRIMARY KEY,
    -- The position of its last record that is in the totals.
    counted_through bigint NOT NULL DEFAULT 0
);
INSERT INTO session_store.audit_chains SELECT generate_series(0, 63);
