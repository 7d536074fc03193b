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
