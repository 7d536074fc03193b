-- Where the model gateway's conversations stand, by digests under the installation's key. It holds
-- no content and mirrors no step. A history that is not found here starts a tainted run. Erasing a
-- run deletes its rows, so that nobody can confirm a guess at what was said.
CREATE TABLE histories (
    digest text COLLATE "C" NOT NULL,
    run_id text COLLATE "C" NOT NULL,
    step integer NOT NULL,
    kind text COLLATE "C" NOT NULL,
    request_step integer,
    turn text COLLATE "C",
    calls text COLLATE "C",
    recall boolean,
    items text COLLATE "C",
    PRIMARY KEY (digest, run_id, step)
);
CREATE INDEX histories_by_run ON histories (run_id, step);
CREATE INDEX offered_tools ON histories (run_id) WHERE kind = 'tools';

-- Each digest's places in the run named beside it, or with '~' in any. It is a function because
-- planning the query afresh takes four times as long as running it. The settings are `commit_batch`'s.
CREATE FUNCTION find_places(digests text[], runs_within text[], most integer) RETURNS TABLE (
    digest text, within text, run_id text, step integer, kind text, turn text, calls text,
    recall boolean, head integer, last_answer integer,
    reply_step integer, reply_kind text, reply_turn text, reply_calls text
) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_memoize = off
AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT wanted.digest, within, found.run_id, found.step, found.kind,
        found.turn, found.calls, found.recall,
        (SELECT seq FROM runs WHERE id = found.run_id),
        coalesce((
            SELECT step FROM histories WHERE run_id = found.run_id AND kind = 'answer'
            ORDER BY step DESC LIMIT 1
        ), 0),
        reply.step, reply.kind, reply.turn, reply.calls
    FROM unnest(digests, runs_within) AS wanted (digest, within)
    CROSS JOIN LATERAL (
        SELECT run_id, step, kind, turn, calls, recall FROM histories
        WHERE histories.digest = wanted.digest
            AND run_id BETWEEN replace(within, '~', '') AND within
        ORDER BY run_id DESC, step DESC LIMIT most
    ) AS found
    LEFT JOIN LATERAL (
        SELECT step, kind, turn, calls FROM histories
        WHERE found.kind = 'request'
            AND run_id = found.run_id AND step >= found.step AND request_step = found.step
        ORDER BY step DESC LIMIT 1
    ) AS reply ON true;
END $$;
