-- A token that sees only the runs that its principal started.
ALTER TABLE tokens ADD COLUMN own_runs boolean NOT NULL DEFAULT false;
