-- A report also steps from one of a tenant's actors to the next.
DROP INDEX session_store.daily_usage_by_actor;
CREATE INDEX daily_usage_by_actor ON session_store.daily_usage (tenant, actor_id, day);
