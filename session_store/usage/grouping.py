"""The statement for a page of a report, which reads only the rows of that page's groups.

It steps from period to period, and within each from actor to actor, and totals each step by itself.
PostgreSQL takes the steps in order, and only as rows are asked for. A final sort would undo that.

$1 is the tenant and $2 the actor, $3 and $4 the first and last day, $5 the keys to go on after, and
$6 the most rows.
"""

from backstay.errors import BackstayError, Code
from session_store.usage.rows import SUM_COLUMNS

_GROUPS = {"actor": "actor_id", "operation": "operation_key", "deployment": "deployment"}
KEYS = ("period", *_GROUPS.values())

# A period's name and its last day, given the first of its days that has any usage.
_PERIODS = {
    "day": ("to_char(first_day, 'YYYY-MM-DD')", "first_day"),
    "month": (
        "to_char(first_day, 'YYYY-MM')",
        "least($4, (date_trunc('month', first_day::timestamp) + '1 month')::date - 1)",
    ),
    "": ("''", "$4"),
}


def whose(actor_id: str) -> str:
    """Each form has a plan of its own, and so its own index."""
    return f"tenant = $1 AND {'actor_id = $2' if actor_id else '$2::text IS NOT NULL'}"


def totals_statement(actor_id: str, by: str) -> str:
    words = {word.strip() for word in by.split(",")} if by else set()
    if words - {*_GROUPS, "day", "month"} or words >= {"day", "month"}:
        message = "`by` takes operation, actor, deployment, and day or month, with commas between."
        raise BackstayError(Code.INVALID_INPUT, message)
    unit = min(words - _GROUPS.keys(), default="")
    period, last_day = _PERIODS[unit]
    rows = f"session_store.daily_usage WHERE {whose(actor_id)}"
    steps = _each("first_day", f"day FROM {rows} AND day <= $4", "day", ">= $3", f"> {last_day}")
    in_step = "day = first_day" if unit == "day" else f"day BETWEEN first_day AND {last_day}"
    if "actor" in words and not actor_id:
        # No index has the actors of a range of days in order, so a longer period tries them all.
        actors = f"actor_id FROM {rows} AND {in_step if unit == 'day' else 'true'}"
        first = f">= CASE WHEN {period} = ($5::text[])[1] THEN $5[2] ELSE '' END"
        steps += f", LATERAL {_each('actor', actors, 'actor_id', first, '> actor')}"
        in_step += " AND actor_id = actor"
    names = ", ".join(column if word in words else "''::text" for word, column in _GROUPS.items())
    return f"""
    SELECT totals.* FROM {steps}, LATERAL (
        SELECT ARRAY[{period}, {names}] COLLATE "C" AS keys,
            {", ".join(f"sum({name}) AS {name}" for name in SUM_COLUMNS)}
        FROM {rows} AND {in_step} GROUP BY {names} ORDER BY keys OFFSET 0
    ) AS totals
    WHERE keys > $5 LIMIT $6
    """


def _each(name: str, selection: str, column: str, first: str, following: str) -> str:
    """A column's values in order, each found by one look into an index."""
    least = f"(SELECT {selection} AND {column} {{}} ORDER BY {column} LIMIT 1)"
    return f"""(
        WITH RECURSIVE steps ({name}) AS (
            SELECT {least.format(first)}
            UNION ALL
            SELECT {least.format(following)} FROM steps WHERE {name} IS NOT NULL
        )
        SELECT {name} FROM steps WHERE {name} IS NOT NULL
    ) AS each_{name}"""
