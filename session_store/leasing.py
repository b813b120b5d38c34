"""How an outbox hands out its deliveries."""


def leasing(table: str, key: str, first_seconds: int, most_doublings: int, only: str = "") -> str:
    """A `WITH` list that acknowledges the keys $2 of the consumer $1, and leases $3 more.

    Its step `claimed` gives their rows. A lease lasts until the next attempt is due, so a failure
    and a crash are retried alike. `only` is a further condition.
    """
    return f"""
WITH acknowledged AS (
    DELETE FROM session_store.{table} WHERE {key} = ANY($2::uuid[]) AND (consumer = $1) IS TRUE
), claimed AS (
    UPDATE session_store.{table} SET attempts = attempts + 1, due_at = now()
        + interval '{first_seconds} seconds' * 2 ^ least(attempts, {most_doublings})
    WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM session_store.{table}
        WHERE consumer = $1 AND due_at <= now() AND {key} <> ALL($2) {only}
        ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED
    ))
    RETURNING *
)"""
