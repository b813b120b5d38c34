"""Whose events make up a session's log."""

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
