-- When the earliest of a run's waits is due.
ALTER TABLE session_store.runs ADD wake_at timestamptz;
CREATE INDEX runs_waking ON session_store.runs (wake_at) WHERE wake_at IS NOT NULL;

-- A commit reads only the work items of what is open, however many the run has had.
DROP INDEX session_store.work_items_by_run;
CREATE INDEX work_items_by_run ON session_store.work_items (run_id, tool_call_id);
