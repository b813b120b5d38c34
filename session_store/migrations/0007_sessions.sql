-- A fork's log is its parent's up to and including `forked_at`, and then its own. The parent is the
-- session that stores the event at that point, so it may be an ancestor of `forked_from`. A deleted
-- session keeps its parent for as long as it has children.
ALTER TABLE session_store.sessions
    ADD parent_id uuid,
    ADD forked_at bigint NOT NULL DEFAULT 0,
    ADD forked_from uuid,
    -- Active, archived, deleted (with something left to erase) or erased.
    ADD state text NOT NULL DEFAULT 'active',
    -- How far into its log a deleted session's receipts and work items have been erased.
    ADD erased_through bigint NOT NULL DEFAULT 0;
CREATE INDEX sessions_by_parent ON session_store.sessions (parent_id, forked_at)
    WHERE parent_id IS NOT NULL;
-- Being partial, it can never be taken for a lookup by id.
CREATE INDEX sessions_by_owner ON session_store.sessions (actor_id, state, id)
    WHERE state <> 'erased';
CREATE INDEX sessions_to_erase ON session_store.sessions (id) WHERE state = 'deleted';

CREATE TABLE session_store.checkpoints (
    session_id uuid NOT NULL,
    id uuid NOT NULL,
    sequence bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    sealed_name bytea NOT NULL,
    PRIMARY KEY (session_id, id)
);
