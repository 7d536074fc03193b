-- A run that was given content of another, to which no family link need lead.
-- `why` is `recipient` where it was handed a result, and `successor` where it carries the other on.
CREATE TABLE derived_runs (
    source text COLLATE "C" NOT NULL,
    run_id text COLLATE "C" NOT NULL,
    why text COLLATE "C" NOT NULL,
    PRIMARY KEY (source, run_id)
);
CREATE INDEX derived_runs_by_run ON derived_runs (run_id);

-- Steps are matched as text, since one that was tampered with may not be JSON.
INSERT INTO derived_runs
SELECT DISTINCT source, run_id, 'recipient' FROM steps,
    substring(encode(body, 'escape') FROM '"earlier":\{[^}]*"result":"([^"]+)\.\d+\.result"') AS source
WHERE position('"verdict":"skip"' IN body) > 0 AND source <> run_id;

-- A run that a subject reached by way of one that has been erased, with its tags.
CREATE TABLE subject_traces (
    subject text COLLATE "C" NOT NULL,
    run_id text COLLATE "C" NOT NULL,
    why text COLLATE "C" NOT NULL,
    PRIMARY KEY (subject, run_id)
);
CREATE INDEX subject_traces_by_run ON subject_traces (run_id);

CREATE INDEX note_copies_by_run ON note_copies (run_id);
CREATE INDEX kept_reasons ON notable (name) WHERE kind = 'reason_kept';
