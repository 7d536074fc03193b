-- Chains in which a screen or a verification has found damage, until one verifies again.
-- A row holds no content, and is only a reminder: `verify` neither trusts nor checks it.
CREATE TABLE broken_runs (
    run_id text COLLATE "C" PRIMARY KEY,
    problem text COLLATE "C" NOT NULL,
    found_at timestamptz NOT NULL
);
