-- The epoch is the last step of the installation's chain that can bear on a decision.
CREATE FUNCTION moves_epoch(run_id text, kind text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN run_id = '$installation' AND kind NOT IN (
    'token_created', 'session_started', 'session_ended', 'export_made', 'subject_exported',
    'policy_replayed', 'content_searched', 'content_opened', 'list_opened'
);
CREATE INDEX notable_epochs ON notable (seq) WHERE moves_epoch(run_id, kind);
CREATE VIEW epoch AS SELECT coalesce(max(seq), 0) AS seq FROM notable WHERE moves_epoch(run_id, kind);

-- Writes a batch of requests whole, or writes nothing and returns those whose reading was stale.
-- `batch` holds lists of rows, each row an array. Step bodies and ciphertext are slices of `bulk`.
--
-- Every lookup here is by key. The settings keep a plan that was made on empty tables from
-- scanning them once they are large, and one request's wait for a lock from holding up the rest.
CREATE FUNCTION commit_batch(batch jsonb, bulk bytea) RETURNS integer[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off
SET enable_memoize = off SET lock_timeout = '100ms'
AS $$
DECLARE
    more jsonb := batch -> 'more';
    stale integer[];
BEGIN
    -- A run that another session has locked counts as stale. The epoch is read, never locked.
    stale := ARRAY(
        SELECT (r -> 0)::integer FROM jsonb_array_elements(batch -> 'reads') AS r
        WHERE (r -> 3)::integer <> (SELECT seq FROM epoch)
            OR decode(r ->> 2, 'base64') IS DISTINCT FROM
                (SELECT seal FROM runs WHERE id = r ->> 1 FOR NO KEY UPDATE SKIP LOCKED)
        UNION ALL
        SELECT (r -> 0)::integer FROM jsonb_array_elements(batch -> 'absent') AS r
        WHERE (SELECT true FROM facts WHERE run_id = r ->> 1 AND key = r ->> 2)
    );

    -- Budgets are locked in order of name, so that batches cannot deadlock.
    IF more ? 'draws' AND cardinality(stale) = 0 THEN
        INSERT INTO budgets
        SELECT DISTINCT name COLLATE "C", 0, 0 FROM jsonb_to_recordset(more -> 'draws') AS (name text)
        ORDER BY 1
        ON CONFLICT (name) DO UPDATE SET held_micros = budgets.held_micros;

        -- An admission must fit after all that the requests before it in the batch add.
        stale := ARRAY(
            SELECT request FROM (
                SELECT request, most, d.held,
                    spent_micros + sum(greatest(d.spent, 0)) OVER earlier AS spent,
                    spent_micros + held_micros
                        + sum(greatest(d.spent + d.held, 0)) OVER earlier AS taken
                FROM jsonb_to_recordset(more -> 'draws')
                    AS d (request integer, name text, spent bigint, held bigint, most bigint)
                JOIN budgets ON budgets.name = d.name
                WINDOW earlier AS (PARTITION BY d.name ORDER BY request)
            ) AS running WHERE spent >= most OR taken > most
        );
    END IF;

    IF cardinality(stale) > 0 THEN
        RETURN stale;
    END IF;

    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;

    IF more IS NOT NULL THEN
        PERFORM append_rarer_rows(more);
    END IF;

    WITH moved AS (
        UPDATE runs SET
            seq = (r -> 1)::integer,
            seal = decode(r ->> 2, 'base64'),
            state = decode(r ->> 3, 'base64'),
            status = r ->> 4,
            stop_code = r ->> 5,
            waits_for = r ->> 6,
            tainted = (r -> 7)::boolean,
            cost_micros = (r -> 8)::bigint,
            active_at = timestamptz 'epoch' + (r -> 9)::bigint * interval '1 ms',
            tags = string_to_array(r ->> 10, ' ')
        -- A plain join could be planned as a scan. The rows are locked, so they stay in place.
        FROM jsonb_array_elements(batch -> 'heads') AS r,
            LATERAL (SELECT ctid AS place FROM runs WHERE id = r ->> 0 OFFSET 0) AS found
        WHERE ctid = place
        RETURNING id, seq, seal
    ), new_steps AS (
        INSERT INTO steps (run_id, seq, seal, body)
        SELECT r ->> 0, (r -> 1)::integer, decode(r ->> 2, 'base64'),
            substr(bulk, (r -> 3)::integer + 1, (r -> 4)::integer)
        FROM jsonb_array_elements(batch -> 'steps') AS r
    ), new_contents AS (
        INSERT INTO contents (run_id, seq, field, ciphertext)
        SELECT r ->> 0, (r -> 1)::integer, r ->> 2,
            substr(bulk, (r -> 3)::integer + 1, (r -> 4)::integer)
        FROM jsonb_array_elements(batch -> 'contents') AS r
    ), new_facts AS (
        INSERT INTO facts (run_id, key, due_ms, value)
        SELECT r ->> 0, r ->> 1, (r ->> 2)::bigint, decode(r ->> 3, 'base64')
        FROM jsonb_array_elements(batch -> 'facts') AS r
        ON CONFLICT (run_id, key) DO UPDATE SET due_ms = excluded.due_ms, value = excluded.value
    ), new_amounts AS (
        INSERT INTO untallied SELECT batch -> 'amounts' WHERE batch ? 'amounts'
    )
    INSERT INTO unlogged (run_ids, seqs, seals)
    SELECT array_agg(id), array_agg(seq), array_agg(seal) FROM moved;

    RETURN NULL;
END $$;
