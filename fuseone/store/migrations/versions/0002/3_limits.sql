-- What each released call added to a limit, in millionths. A share that was given back is 0.
-- `counter` is a keyed digest of the limit's name and the value of its `per`.
CREATE TABLE limit_shares (
    run_id text COLLATE "C" NOT NULL,
    seq integer NOT NULL,
    counter text COLLATE "C" NOT NULL,
    at_ms bigint NOT NULL,
    amount bigint NOT NULL,
    PRIMARY KEY (run_id, seq, counter)
);
CREATE INDEX limit_shares_by_counter ON limit_shares (counter, at_ms);

-- `total` is the sum of the counter's shares from `since_ms` on. Each admission moves `since_ms` to
-- the start of its window, so a count reads only the shares that have left the window since then.
CREATE TABLE limit_counters (
    counter text COLLATE "C" PRIMARY KEY,
    since_ms bigint NOT NULL,
    total numeric NOT NULL
) WITH (fillfactor = 70);

CREATE FUNCTION limit_used(held limit_counters, start_ms bigint) RETURNS numeric
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF start_ms = held.since_ms THEN
        RETURN held.total;
    END IF;
    RETURN held.total + CASE WHEN start_ms < held.since_ms THEN 1 ELSE -1 END * (
        SELECT coalesce(sum(amount), 0) FROM limit_shares
        WHERE counter = held.counter
            AND at_ms >= least(start_ms, held.since_ms) AND at_ms < greatest(start_ms, held.since_ms)
    );
END $$;

-- The settings are those of `commit_batch`, for the same reason.
CREATE FUNCTION read_limits(counters text[], starts bigint[])
RETURNS TABLE (counter text, start_ms bigint, used numeric) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off
AS $$
BEGIN
    RETURN QUERY SELECT wanted.name, wanted.since, limit_used(held, wanted.since)
    FROM unnest(counters, starts) AS wanted (name, since)
    JOIN limit_counters AS held ON held.counter = wanted.name;
END $$;

-- A change to a share. `start_ms` comes with an admission, and `most` unless a person let it pass.
CREATE TYPE share_change AS (
    request integer, run_id text, seq integer, counter text COLLATE "C", at_ms bigint,
    amount bigint, start_ms bigint, most bigint
);

-- `commit_batch`, for a batch that takes shares of limits or gives them back.
CREATE FUNCTION commit_limited_batch(batch jsonb, bulk bytea) RETURNS integer[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off
SET enable_memoize = off SET lock_timeout = '100ms'
AS $$
DECLARE
    changes share_change[] := ARRAY(
        SELECT s FROM jsonb_populate_recordset(NULL::share_change, batch -> 'shares') AS s
    );
    stale integer[];
BEGIN
    -- Counters come before budgets, each in order, so that batches cannot deadlock.
    INSERT INTO limit_counters
    SELECT counter, coalesce(max(start_ms), 0), 0 FROM unnest(changes) GROUP BY counter ORDER BY counter
    ON CONFLICT (counter) DO UPDATE SET total = 0 WHERE false; -- locks the row, and leaves it

    -- An admission must fit after all that the requests before it in the batch take.
    stale := ARRAY(
        SELECT request FROM (
            SELECT request, most, limit_used(held, start_ms)
                + sum(greatest(amount, 0)) OVER (PARTITION BY counter ORDER BY request) AS taken
            FROM unnest(changes) JOIN limit_counters AS held USING (counter)
        ) AS running WHERE taken > most
    );
    IF cardinality(stale) = 0 THEN
        stale := commit_batch(batch, bulk);
    END IF;
    IF cardinality(stale) > 0 THEN
        RETURN stale;
    END IF;

    UPDATE limit_counters AS held SET
        since_ms = coalesce(latest_ms, since_ms),
        total = limit_used(held, coalesce(latest_ms, since_ms)) + (
            SELECT coalesce(sum(amount), 0) FROM unnest(times, amounts) AS change (at_ms, amount)
            WHERE at_ms >= coalesce(latest_ms, since_ms)
        )
    FROM (
        SELECT counter, max(start_ms) AS latest_ms,
            array_agg(at_ms) AS times, array_agg(amount) AS amounts
        FROM unnest(changes) GROUP BY counter
    ) AS changed
    WHERE held.counter = changed.counter;

    INSERT INTO limit_shares SELECT run_id, seq, counter, at_ms, amount FROM unnest(changes)
    ON CONFLICT (run_id, seq, counter) DO UPDATE SET amount = limit_shares.amount + excluded.amount;

    RETURN NULL;
END $$;
