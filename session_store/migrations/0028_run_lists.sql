-- Lists of runs, newest first.
CREATE INDEX runs_of_tenant ON session_store.runs (tenant, id);
CREATE INDEX runs_of_actor ON session_store.runs (actor_id, id);
