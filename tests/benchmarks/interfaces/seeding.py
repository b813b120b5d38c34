"""Fills a mesh's database with 80 days of history, by copying the rows of one real run.

A copy's payloads have the right size, but cannot be decrypted, and its audit records do not verify.
All else about it can be listed, filtered and totalled.
"""

from datetime import UTC, datetime, timedelta

from tests.support.waiting import eventually

DAYS = 80
ACTORS_PER_TENANT = 10
_TURNS = 5
_AUDIT_CHAIN = 63  # One store writes only the first few.

# Each tenant has a role and an entitlement of its own, and adds one actor to the default tenant.
_DIRECTORY = f"""
WITH next AS (
    UPDATE session_store.directory
    SET revision = revision + ($2::int - $1::int) * {ACTORS_PER_TENANT + 2} RETURNING revision
), wanted AS (
    SELECT 'tenant-' || number AS tenant, number, place, revision + 1 - row_number() OVER () AS mine
    FROM next, generate_series($1, $2 - 1) AS number,
        generate_series(-1, {ACTORS_PER_TENANT}) AS place
), tenants AS (
    INSERT INTO session_store.tenants (id, record, revision)
    SELECT tenant, jsonb_build_object(
        'id', tenant,
        'roles', jsonb_build_object('clerk', jsonb_build_object(
            'name', 'clerk', 'permissions', ARRAY['desk.chat', 'branch' || number || '.*']
        )),
        'entitlements', '{{"gold": {{"key": "gold"}}}}'::jsonb
    ), mine
    FROM wanted WHERE place = -1
), actors AS (
    INSERT INTO session_store.actors (id, tenant, roles, revision)
    SELECT 'user-' || number || '-' || place, CASE place WHEN 0 THEN 'default' ELSE tenant END,
        ARRAY[CASE place WHEN 0 THEN 'member' ELSE 'clerk' END], mine
    FROM wanted WHERE place >= 0
    RETURNING id
)
INSERT INTO session_store.api_keys (token_hash, actor_id, id, name, created_at)
SELECT sha256(uuid_send(gen_random_uuid())), id, gen_random_uuid(), '', now() FROM actors
"""


def _id_at(moment, kind):
    """As `new_id` would have made it then."""
    clock = f"lpad(to_hex((extract(epoch FROM {moment}) * 1000)::int8), 12, '0')"
    return f"({clock} || '7{kind}008' || left(md5({moment}::text), 15))::uuid"


# Half of the sessions are the default tenant's, and a fifth of those are one actor's.
_PLAN = f"""
INSERT INTO plan
SELECT number, at, turn, {_id_at("at", 1)}, {_id_at("opened", 2)},
    CASE WHEN session % 2 = 0 THEN 'default' ELSE 'tenant-' || burst END,
    CASE
        WHEN session % 10 = 0 THEN $6
        WHEN session % 2 = 0 THEN 'user-' || abs(hashint4(session)) % $5 || '-0'
        ELSE 'user-' || burst || '-' || 1 + session / 2 % {ACTORS_PER_TENANT}
    END,
    CASE number % 199 WHEN 0 THEN 'failed' WHEN 1 THEN 'cancelled' ELSE 'completed' END
FROM generate_series($1::int, $2::int - 1) AS number, LATERAL (
    SELECT number / {_TURNS} AS session, number % {_TURNS} AS turn, number / 100 % $5::int AS burst,
        $3::timestamptz + number * $4::interval AS at,
        $3 + (number - number % {_TURNS}) * $4 AS opened
) AS derived
"""
_PLAN_TABLE = """
CREATE UNLOGGED TABLE plan (
    number int, at timestamptz, turn int, run_id uuid, session_id uuid, tenant text, actor_id text,
    status text
)
"""
_COLUMNS = """
SELECT column_name FROM information_schema.columns
WHERE table_schema = 'session_store' AND table_name = $1 AND is_generated = 'NEVER'
"""
_DAILY_USAGE = """
INSERT INTO session_store.daily_usage (
    tenant, day, actor_id, operation_key, deployment, attempts, unserved_attempts, unknown_attempts,
    unpriced_attempts, input_tokens, output_tokens, cost, estimated_tokens, timed_attempts,
    first_token_seconds
)
SELECT plan.tenant, at::date, plan.actor_id, operation_key, deployment, count(*), 0, 0, 0,
    sum(input_tokens), sum(output_tokens), sum(cost), 0, count(*), sum(first_token_seconds)
FROM plan, session_store.attempts AS original WHERE original.run_id = $1
GROUP BY 2, 1, 3, 4, 5 ORDER BY 2
ON CONFLICT DO NOTHING
"""
_IS_TOTALLED = f"""
SELECT counted_through = (SELECT max(position) FROM session_store.audit WHERE chain = chains.chain)
FROM session_store.audit_chains AS chains WHERE chain = {_AUDIT_CHAIN}
"""


class History:
    """`chat` is a run that has completed, and `approved` one whose work item has been decided."""

    def __init__(self, mesh, chat, approved, most_runs):
        self._mesh, self._chat, self._approved = mesh, chat, approved
        self.began = datetime.now(UTC) - timedelta(days=DAYS, hours=1)
        self._step = timedelta(days=DAYS) / most_runs
        self._runs = self._tenants = 0

    def grow_to(self, runs, tenants):
        sql = self._mesh.sql
        sql(_DIRECTORY, self._tenants, tenants)
        sql(_PLAN_TABLE)
        sql(_PLAN, self._runs, runs, self.began, self._step, tenants, self._chat.api.actor_id)
        self._copy_runs()
        sql(_DAILY_USAGE, self._chat.id)
        sql("DROP TABLE plan")
        self._runs, self._tenants = runs, tenants
        eventually(lambda: sql(_IS_TOTALLED) == [(True,)], seconds=600)
        # Or they would run during the measurements.
        sql("VACUUM ANALYZE")
        sql("CHECKPOINT")

    def _copy_runs(self):
        chat, length = self._chat, self._chat.events()[-1]["sequence"]
        of_run, earlier = f"run_id = '{chat.id}'", f"plan.turn * {length}"
        self._copy(
            "sessions",
            f"id = '{chat.session_id}'",
            "plan.turn = 0",
            id="plan.session_id",
            last_sequence=_TURNS * length,
            history_through=_TURNS * length,
        )
        self._copy(
            "runs",
            f"id = '{chat.id}'",
            id="plan.run_id",
            status="plan.status",
            idempotency_digest="decode(md5(plan.number::text), 'hex')",
            expired_through=0,
            **{
                name: f"{earlier} + {name}"
                for name in ("first_sequence", "answer_sequence", "last_sequence")
            },
        )
        kept = f"session_id = '{chat.session_id}' AND kind <> 'output_delta'"
        self._copy("events", kept, sequence=f"{earlier} + sequence")
        self._copy("attempts", of_run, sequence=f"{earlier} + sequence")
        head = f"SELECT max(position) FROM session_store.audit WHERE chain = {_AUDIT_CHAIN}"
        position = f"coalesce(({head}), 0) + row_number() OVER ()"
        self._copy("audit", of_run, chain=_AUDIT_CHAIN, position=position, write_id="''")
        decided = f"run_id = '{self._approved.id}'"
        self._copy("work_items", decided, "plan.number % 20 = 0", id=_id_at("plan.at", 3))

    def _copy(self, table, originals, planned="true", **values):
        """Each planned run gets a copy of the originals, under its own ids, owner and time."""
        values = {
            **{name: f"plan.{name}" for name in ("run_id", "session_id", "tenant", "actor_id")},
            **dict.fromkeys(("at", "created_at", "ended_at", "decided_at"), "plan.at"),
            **values,
        }
        columns = [name for (name,) in self._mesh.sql(_COLUMNS, table)]
        # The lateral join keeps a run's rows together, as a store writes them.
        self._mesh.sql(f"""
            WITH originals AS MATERIALIZED (SELECT * FROM session_store.{table} WHERE {originals})
            INSERT INTO session_store.{table} ({", ".join(columns)})
            SELECT {", ".join(str(values.get(name, f"original.{name}")) for name in columns)}
            FROM plan, LATERAL (SELECT * FROM originals WHERE plan.turn >= 0 OFFSET 0) AS original
            WHERE {planned}
        """)
