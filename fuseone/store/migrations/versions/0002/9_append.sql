-- A second run with one id, or a second claim on one key, fails here on its primary key.
CREATE OR REPLACE FUNCTION append_rarer_rows(more jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF more ? 'runs' THEN
        INSERT INTO runs (
            id, agent, policy, started_at, key,
            seq, seal, state, status, tainted, cost_micros, active_at, tags
        )
        SELECT id, agent, policy, started_at, decode(key, 'base64'),
            0, '', '', 'running', false, 0, started_at, '{}'
        FROM jsonb_to_recordset(more -> 'runs')
            AS (id text, agent text, policy text, started_at timestamptz, key text)
        ORDER BY id;
    END IF;

    IF more ? 'draws' THEN
        UPDATE budgets SET spent_micros = spent_micros + d.spent, held_micros = held_micros + d.held
        FROM (
            SELECT name, sum(spent) AS spent, sum(held) AS held
            FROM jsonb_to_recordset(more -> 'draws') AS (name text, spent bigint, held bigint)
            GROUP BY name
        ) AS d
        WHERE budgets.name = d.name;
    END IF;

    IF more ? 'claims' THEN
        INSERT INTO claims
        SELECT * FROM jsonb_populate_recordset(NULL::claims, more -> 'claims') ORDER BY key;
    END IF;

    IF more ? 'notable' THEN
        INSERT INTO notable SELECT * FROM jsonb_populate_recordset(NULL::notable, more -> 'notable');
    END IF;

    IF more ? 'events' THEN
        INSERT INTO webhook_outbox (run_id, seq, at)
        SELECT * FROM jsonb_to_recordset(more -> 'events') AS (run_id text, seq integer, at timestamptz);
    END IF;

    IF more ? 'subjects' THEN
        INSERT INTO subjects
        SELECT * FROM jsonb_populate_recordset(NULL::subjects, more -> 'subjects')
        ON CONFLICT DO NOTHING;
    END IF;

    IF more ? 'notes' THEN
        INSERT INTO notes SELECT * FROM jsonb_populate_recordset(NULL::notes, more -> 'notes');
    END IF;

    IF more ? 'note_copies' THEN
        INSERT INTO note_copies
        SELECT * FROM jsonb_populate_recordset(NULL::note_copies, more -> 'note_copies');
    END IF;

    IF more ? 'histories' THEN
        INSERT INTO histories
        SELECT * FROM jsonb_populate_recordset(NULL::histories, more -> 'histories')
        ON CONFLICT DO NOTHING;
    END IF;

    IF more ? 'derived_runs' THEN
        INSERT INTO derived_runs
        SELECT * FROM jsonb_populate_recordset(NULL::derived_runs, more -> 'derived_runs')
        ON CONFLICT DO NOTHING;
    END IF;
END $$;
