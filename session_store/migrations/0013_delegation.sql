-- Who started each child, by the place of its ChildStarted in the parent's log. A child's session
-- has the id of its only run, and the state `delegated` until it is deleted.
CREATE TABLE session_store.children (
    session_id uuid NOT NULL,
    sequence bigint NOT NULL,
    run_id uuid NOT NULL,
    child_id uuid NOT NULL,
    PRIMARY KEY (session_id, sequence)
);
