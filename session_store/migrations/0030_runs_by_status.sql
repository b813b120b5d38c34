-- Lists of the few runs that have not completed. A parked run is filed with the running ones. Being
-- on an expression, it can never be taken for a sweep.
CREATE INDEX runs_by_status ON session_store.runs (
    (tenant || '/' || replace(nullif(status, 'completed'), 'parked', 'running')), id
) WHERE (tenant || '/' || replace(nullif(status, 'completed'), 'parked', 'running')) IS NOT NULL;
