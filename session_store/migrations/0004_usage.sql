-- Costs are whole numbers of 10^-12 of the currency, and prices are those for one token.
-- Null is unknown. Retention removes nothing from these tables.

CREATE TABLE session_store.attempts (
    tenant text NOT NULL,
    run_id uuid NOT NULL,
    -- Of its usage event.
    sequence bigint NOT NULL,
    step_id text NOT NULL,
    actor_id text NOT NULL,
    operation_key text NOT NULL,
    deployment text NOT NULL,
    ended_at timestamptz NOT NULL DEFAULT now(),
    served boolean NOT NULL,
    -- A UsageSource.
    source smallint NOT NULL,
    input_tokens bigint,
    output_tokens bigint,
    cached_tokens bigint,
    reasoning_tokens bigint,
    first_token_seconds double precision,
    input_price bigint,
    cached_price bigint,
    output_price bigint,
    cost numeric,
    estimated_tokens bigint NOT NULL,
    estimated_cost numeric,
    PRIMARY KEY (tenant, run_id, sequence)
);
CREATE INDEX attempts_by_actor ON session_store.attempts (actor_id, run_id, sequence);

-- The attempts' sums, kept by the statement that stores them. Reports read only this.
CREATE TABLE session_store.daily_usage (
    tenant text NOT NULL,
    day date NOT NULL,
    actor_id text COLLATE "C" NOT NULL,
    operation_key text COLLATE "C" NOT NULL,
    deployment text COLLATE "C" NOT NULL,
    attempts bigint NOT NULL,
    unserved_attempts bigint NOT NULL,
    unknown_attempts bigint NOT NULL,
    unpriced_attempts bigint NOT NULL,
    input_tokens bigint,
    output_tokens bigint,
    cached_tokens bigint,
    reasoning_tokens bigint,
    cost numeric,
    estimated_tokens bigint NOT NULL,
    estimated_cost numeric,
    timed_attempts bigint NOT NULL,
    first_token_seconds double precision,
    PRIMARY KEY (tenant, day, actor_id, operation_key, deployment)
) WITH (fillfactor = 80);
CREATE INDEX daily_usage_by_actor ON session_store.daily_usage (actor_id, day);

CREATE TABLE session_store.limits (
    id uuid PRIMARY KEY,
    tenant text NOT NULL,
    -- Empty when the whole tenant shares the limit.
    actor_id text NOT NULL,
    subject text GENERATED ALWAYS AS (tenant || '/' || actor_id) STORED,
    measure text NOT NULL,
    period text NOT NULL,
    amount numeric NOT NULL,
    -- What the operator set, if they did.
    ceiling numeric,
    -- When `used` and `estimated` lapse. What is reserved carries over.
    resets_at timestamptz NOT NULL,
    used numeric NOT NULL,
    estimated numeric NOT NULL,
    reserved numeric NOT NULL,
    UNIQUE (subject, measure, period)
) WITH (fillfactor = 50);
CREATE INDEX limits_by_tenant ON session_store.limits (tenant, id);
