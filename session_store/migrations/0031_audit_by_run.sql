-- With no second column, a run's records share one entry.
CREATE INDEX audit_by_run ON session_store.audit (run_id) WHERE run_id IS NOT NULL;
