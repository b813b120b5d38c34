"""SQL for whose events make up a session's log, and for whether it is still there."""

END = 2**63 - 1


def lineage(session_id: str) -> str:
    """A step for `WITH RECURSIVE`, given the SQL for a session's id.

    It has a row for the session and for each ancestor, whose events with a sequence above `after`
    and up to `through` are part of the session's log.
    """
    return f"""
    lineage (id, parent_id, after, through) AS (
        SELECT id, parent_id, forked_at, {END} FROM session_store.sessions WHERE id = {session_id}
        UNION ALL
        SELECT parent.*, child.after FROM lineage AS child, LATERAL (
            SELECT id, parent_id, forked_at FROM session_store.sessions
            WHERE id = child.parent_id OFFSET 0
        ) AS parent
    )"""


def is_gone(session_id: str) -> str:
    """Whether a session has been deleted, given the SQL for its id."""
    return f"""(
        SELECT state IN ('deleted', 'erased') FROM session_store.sessions WHERE id = {session_id}
    )"""


def first_event(session_id: str, columns: str, condition: str, order: str = "ASC") -> str:
    """The first event of a session's log that meets a condition, or with DESC the last."""
    return f"""
    WITH RECURSIVE {lineage(session_id)}
    SELECT event.* FROM lineage, LATERAL (
        SELECT sequence, {columns} FROM session_store.events
        WHERE session_id = lineage.id AND sequence <= lineage.through AND {condition}
        ORDER BY sequence {order} LIMIT 1
    ) AS event
    ORDER BY sequence {order} LIMIT 1
    """
